# The files come from the Secret promgrid-tokens.
tokens:
  - file: /etc/promgrid/tokens/write
    roles: [write]
  - file: /etc/promgrid/tokens/read
    roles: [read]
