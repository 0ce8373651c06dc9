//! Jinja templates and the variables of an inventory. The real `ansible-playbook` says what each must give.

use crate::support::{Sandbox, output_of};

const HOSTS: &str =
    "[web]\nweb1.example.com weight=3\nweb2 weight=1\n[db]\ndb1\n[all:vars]\nansible_connection=local\n";

const VARS: &str = r#"
root: /srv
data: "{{ root }}/data/{{ inventory_hostname_short }}"
ports: [80, 443]
same_ports: "{{ ports }}"
tls: yes
nothing:
verbatim: !unsafe "{{ not_a_name }}"
domain: '{{ inventory_hostname | regex_replace("^(\w+)\..*", "\1") }}'
peer: "{{ hostvars['web2'].weight }}"
users:
  - { name: zoë, admin: true, keys: [a, b] }
  - { name: al, admin: false, keys: [] }
site: { name: shop, limits: { z: 1, a: 2.5 }, tags: [x, "no", "1.5", "a: b"], empty: {}, url: "http://x/y" }
"#;

const TEMPLATES: [&str; 16] = [
    "{% for port in ports %}\n  listen {{ port }}{{ ' ssl' if port == 443 }};\n  {% if loop.last %}\n  end\n  {% endif %}\n{% endfor %}\n",
    "#jinja2: lstrip_blocks: True\n  {% if tls %}\n  on\n  {% endif %}\nlast {%- if tls %} x{% endif +%}\n\n\n",
    "no end {# note #}\n{% raw %}{{ a.b | default(1) }}{% endraw %}\r\nx\r\n{{ root }}",
    "{{ tls }} [{{ nothing }}] {{ ports }} {{ site }} {{ 7 / 2 }} {{ 7 // 2 }} {{ users[0] }} <&>\n",
    "{{ data }} {{ same_ports | last + 1 }} {{ verbatim }} {{ domain }} {{ peer }} {{ group_names }}\n",
    "{% for name in groups['web'] %}{{ name }}={{ hostvars[name].weight }} {% endfor %}\n{{ groups.all | sort | map('extract', hostvars, 'data') | join(',') }}\n",
    "{{ a.b.c | default('d') }} {{ site.x['y'] is defined }} {{ site.limits.z | d(9) }} {{ '' | default('e', true) }} {{ users.0.x | default(0) }}\n",
    "{{ site | to_json }}\n{{ users | to_nice_json }}\n{{ ports | to_nice_json(indent=2) }}\n{{ ('{\"a\": [1]}' | from_json).a }}\n",
    "{{ site | to_nice_yaml }}{{ users | to_nice_yaml(indent=2) }}{{ users | to_nice_yaml }}{{ users | to_yaml }}{{ ('a: on' | from_yaml).a }}\n",
    "{{ users | selectattr('admin') | map(attribute='name') | list }} {{ users | rejectattr('name', 'match', 'z') | length }} {{ users | map(attribute='keys') | flatten | unique }}\n",
    "{{ site.limits | combine({'b': 1}) | dict2items | items2dict }} {{ site | combine({'limits': {'z': 0}}, recursive=True) }} {{ ports | difference([80]) }} {{ ports | union([1]) | sort }}\n",
    "{{ 'no' | bool }} {{ 'Yes' | bool | ternary('a', 'b') }} {{ 'x' | int }} {{ '12' | int + 1 }} {{ '1.10' is version('1.9', '>') }} {{ '%s:%05d' % (root, 7) }} {{ 'a=%s' % root }}\n",
    "{{ root | b64encode }} {{ 'eA==' | b64decode }} {{ root | hash('sha256') }} {{ root | md5 }} {{ \"it's\" | quote }} {{ data | basename }} {{ data | dirname }} {{ 'pw' | password_hash('sha512', 'salt') }}\n",
    r"{{ data | regex_replace('/(\\w+)$', '-\\1$0') }} {{ data | regex_search('d\w+') }} {{ 'a1b22' | regex_findall('\d+') }} {{ 'a.b-c' | regex_escape }} {{ data.split('/')[1].upper() }}",
    "{{ ansible_managed | comment }}\n{{ 'a\n\nb' | comment('xml') }}\n{{ 'a\nb' | indent(2) }} {{ lookup('env', 'SHOP') }}\n",
    "{% from 'parts.j2' import pair %}{% for k, v in site.limits.items() %}{{ pair(k, v) }}\n{% endfor %}{% include 'end.j2' %}\n{% set n = namespace(sum=0) %}{% for p in ports %}{% set n.sum = n.sum + p %}{% endfor %}{{ n.sum }}\n",
];

const FACTS: &str = "{{ ansible_hostname }} {{ ansible_facts['os_family'] }} {{ ansible_distribution }} \
    {{ ansible_distribution_major_version }} {{ ansible_distribution_release }} {{ ansible_architecture }} {{ ansible_kernel }}\n";

fn site() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env("SHOP", "open");
    sandbox.write("hosts", HOSTS);
    sandbox.write("group_vars/all.yml", VARS);
    sandbox
}

#[test]
fn templates_render_as_with_ansible() {
    let sandbox = site();
    sandbox.write("t/parts.j2", "{% macro pair(k, v) -%}\n{{ k }} = {{ v }}\n{%- endmacro %}\n");
    sandbox.write("t/end.j2", "the end of {{ site.name }}\n");
    let (mut tasks, templates) = (String::new(), [&TEMPLATES[..], &[FACTS]].concat());
    for (index, template) in templates.iter().enumerate() {
        sandbox.write(&format!("t/{index}.j2"), template);
        tasks += &format!("  - template: {{ src: t/{index}.j2, dest: ./theirs-{index} }}\n");
    }
    sandbox.write("play.yml", format!("- hosts: web1.example.com\n  gather_subset: min\n  tasks:\n{tasks}"));
    let mut ansible = sandbox.program("ansible-playbook");
    output_of(ansible.env("LC_ALL", "C.UTF-8").env("ANSIBLE_PIPELINING", "1").args(["-i", "hosts", "play.yml"]));

    let step = r#"file "ours-{{ n }}", content: jinja("t/{{ n }}.j2")"#;
    let recipe = format!("group web\nstep s on web[0] {{ for n in 0..{} {{ {step} }} }}", templates.len());
    sandbox.run(&recipe, &["-i", "hosts"]).ok();
    let all = |side| (0..templates.len()).map(|index| sandbox.read(&format!("{side}-{index}"))).collect::<Vec<_>>();
    let differing: Vec<_> =
        all("ours").into_iter().zip(all("theirs")).filter(|(ours, theirs)| ours != theirs).collect();
    assert!(differing.is_empty(), "ours, then Ansible's: {differing:#?}");
}

#[test]
fn what_a_template_lacks_is_an_error_with_its_line() {
    let sandbox = site();
    sandbox.write("group_vars/web.yml", "broken: '{{ nowhere }}'");
    let recipe = "group web\nstep s on web[0] { file \"out\", content: jinja(\"t.j2\", #{ root: 1 }) }";
    for (template, why) in [
        ("{{ prot }}", "prot"),
        ("{% if prot %}{% endif %}", "prot"),
        ("{% for x in site.prots %}{% endfor %}", "prots"),
        ("{{ [prot] | to_json }}", "undefined"),
        ("{{ prot | b64encode }}", "undefined"),
        ("{{ broken | default(1) }}", "nowhere"),
        ("{{ hostvars.web2.broken | default(1) }}", "nowhere"),
        ("{{ ansible_default_ipv4.address | default('') }}", "does not gather"),
        ("{{ root | ipaddr }}", "ipaddr"),
        ("{{ lookup('pipe', 'id') }}", "not `pipe`"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "operations"),
    ] {
        sandbox.write("t.j2", format!("fine\n{template}\n"));
        sandbox.run(recipe, &["-i", "hosts"]).exits(1).says("t.j2:2: ").says(why);
        assert!(!sandbox.exists("out"), "{template}");
    }
    sandbox.write("t.j2", "\u{feff}{{ root }}\r\n");
    sandbox.run(recipe, &["-i", "hosts"]).ok();
    assert_eq!(sandbox.read("out"), "1\n");

    sandbox.write("t.j2", "{% if root %}\n");
    sandbox.kflow(&["check", "recipe.kf"]).exits(2).says("t.j2:1: syntax error");
    sandbox.recipe("step s { file \"out\", content: template(\"t.j2\", #{}) }");
    sandbox.kflow(&["check", "recipe.kf"]).ok().says("t.j2:1 has a Jinja statement").says("jinja(path, vars)");
}
