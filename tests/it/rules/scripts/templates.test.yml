rule_files: [templates.rules.yml]
tests:
  - external_labels: {region: eu}
    external_url: http://metrics.example/grid
    input_series:
      - {series: 'subject{host="db1.example.com:9100", text="{{ $value }} <b>&"}', values: 1234567.8}
      - {series: 'other{id="a", rank="2"}', values: 1}
      - {series: 'other{id="b", rank="1"}', values: 2}
    alert_rule_test:
      - alertname: Shown
        eval_time: 0s
        exp_alerts:
          - exp_labels: {host: 'db1.example.com:9100', text: '{{ $value }} <b>&'}
            exp_annotations:
              value: '1.2345678e+06 1.2345678e+06 1e-05 123456 1e+21'
              labels: 'db1.example.com:9100 [] [] 3'
              missing: 'empty none'
              text_stays_text: '{{ $value }} <b>&'
              map: 'map[region:eu] __name__ host text '
              origin: 'eu http://metrics.example/grid'
              print: "1 2.5a1e+06 true|a 1e+07\n"
              printf: '1234567.80 1.23e+06 1.2345678e+06 0.5 1.234568e+06     a|3% "b"'
              infinite: '+Inf +Inf +Inf +Inf'
              nan: 'NaN NaN false true false'
              humanize: '1.235M 0 12.35m -1000 1e+06Y'
              humanize1024: '1.177Mi 1023 0.5'
              percentage: '12.35% 1.235e+08%'
              duration: '14d 6h 56m 7s, -1h 0m 0s, 59.5s, 2ms, 0s'
              timestamp: '2015-06-23 13:19:44.5 +0000 UTC, 1970-01-01 00:00:00 +0000 UTC'
              time_format: 'Tue, 23 Jun 2015 1:19:44.500 PM UTC, 15-06-23T13Z %'
              time_methods: '82800 Friday 1970 23h59m59.5s'
              parse_duration: '5400'
              addresses: 'db1.example.com db1:9100 ::1 ::1 10.0.0.1:80 a'
              cases: 'It''s A DB-Host, One_two A.b 1St É é'
              regexes: '1db.example.com:9100 true'
              links: '/graph?g0.expr=a+%2B+b&g0.tab=0 /graph?g0.expr=up&g0.tab=1 a+b%2Fc'
              query: 'b=2 a=1 '
              defined: 'a-1e+06'
              trimmed: 'ab c'
