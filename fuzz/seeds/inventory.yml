all:
  vars: &common {prefix: 192.0.2, ansible_port: 22}
  children:
    web:
      hosts:
        web[a:c]:
          <<: *common
          ansible_host: "{{ prefix }}.{{ 1 + 1 }}"
          note: !unsafe "{{ text }}"
