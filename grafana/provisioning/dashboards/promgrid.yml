apiVersion: 1

providers:
  - name: promgrid
    folder: promgrid
    type: file
    options:
      # Where you put the files of ../../dashboards.
      path: /var/lib/grafana/dashboards/promgrid
