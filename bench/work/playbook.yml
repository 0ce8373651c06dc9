# The same work as work.kf, for Ansible.
- hosts: all
  gather_facts: false
  vars:
    here: "{{ root }}/{{ inventory_hostname }}"
  tasks:
    - ansible.builtin.file: { path: "{{ here }}/d{{ n }}", state: directory, mode: "0755" }
      loop: "{{ range(5) | list }}"
      loop_control: { loop_var: n }
    - ansible.builtin.template: { src: file.j2, dest: "{{ here }}/d{{ n % 5 }}/f{{ n }}.conf", mode: "0644" }
      vars: { host_name: "{{ inventory_hostname }}" }
      loop: "{{ range(15) | list }}"
      loop_control: { loop_var: n }
    - ansible.builtin.lineinfile:
        { path: "{{ here }}/settings.conf", line: "key{{ n }} = {{ n }}", regexp: "^key{{ n }} =", create: true }
      loop: "{{ range(10) | list }}"
      loop_control: { loop_var: n }
    - ansible.builtin.command: { cmd: "touch {{ here }}/done{{ n }}", creates: "{{ here }}/done{{ n }}" }
      loop: "{{ range(10) | list }}"
      loop_control: { loop_var: n }
