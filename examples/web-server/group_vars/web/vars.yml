release: "1.0"
port: 8080

admins:
  # Put your own keys here. Nobody has the private half of this one.
  - name: deploy
    comment: Releases
    keys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMh+ePpRAnKGTyD4pqpjz4GpWSMf+gGmJf1Hsl/RDN5B deploy@example.com

allowed_networks: [127.0.0.0/8, 192.0.2.0/24]
protected:
  /admin: { user: admin, password: "{{ vault_admin_password }}" }
