groups:
  - name: templates
    rules:
      - alert: Shown
        expr: subject
        annotations:
          value: '{{ $value }} {{ .Value }} {{ 0.00001 }} {{ 123456.0 }} {{ 1e21 }}'
          labels: '{{ $labels.host }} [{{ $labels.missing }}] [{{ index $labels "missing" }}] {{ len $labels }}'
          missing: '{{ if eq $labels.missing "" }}empty{{ end }} {{ $labels.missing | toUpper }}{{ or $labels.missing "none" }}'
          text_stays_text: '{{ $labels.text }}'
          map: '{{ $externalLabels }} {{ range $name, $_ := $labels }}{{ $name }} {{ end }}'
          origin: '{{ $externalLabels.region }} {{ $externalURL }}'
          print: '{{ print 1 2.5 "a" 1e6 true }}|{{ println "a" 1e7 }}'
          printf: '{{ printf "%.2f %8.3g %v %g %e %5s|%d%% %q" $value $value $value 0.5 $value "a" 3 "b" }}'
          infinite: '{{ with query "1/0" | first | value }}{{ . }} {{ printf "%.2f" . }} {{ humanize . }} {{ humanizeDuration . }}{{ end }}'
          nan: '{{ $nan := query "0/0" | first | value }}{{ $nan }} {{ printf "%.1f" $nan }} {{ lt $nan 1.0 }} {{ gt $nan 1.0 }} {{ eq $nan $nan }}'
          humanize: '{{ humanize $value }} {{ humanize 0 }} {{ humanize "0.0123456" }} {{ humanize -999.99 }} {{ humanize 1e30 }}'
          humanize1024: '{{ humanize1024 $value }} {{ humanize1024 1023 }} {{ humanize1024 0.5 }}'
          percentage: '{{ humanizePercentage 0.123456 }} {{ humanizePercentage $value }}'
          duration: '{{ humanizeDuration $value }}, {{ humanizeDuration -3600 }}, {{ humanizeDuration 59.5 }}, {{ humanizeDuration 0.002 }}, {{ humanizeDuration 0 }}'
          timestamp: '{{ humanizeTimestamp 1435065584.5 }}, {{ toTime 0 }}'
          time_format: '{{ (toTime 1435065584.5).Format "Mon, 2 Jan 2006 3:04:05.000 PM MST, 06-01-02T15Z07:00 %" }}'
          time_methods: '{{ $t := toTime 86400 }}{{ ($t.Add -3600000000000).Unix }} {{ $t.UTC.Weekday }} {{ "2006" | $t.Format }} {{ $t.Sub (toTime 0.5) }}'
          parse_duration: '{{ parseDuration "1h30m" }}'
          addresses: '{{ stripPort $labels.host }} {{ stripDomain $labels.host }} {{ stripPort "[::1]:80" }} {{ stripPort "::1" }} {{ stripDomain "10.0.0.1:80" }} {{ stripDomain "a.b" }}'
          cases: '{{ title "it''s a dB-host, one_two a.b 1st" }} {{ toUpper "é" }} {{ toLower "É" }}'
          regexes: '{{ reReplaceAll "([a-z]+)([0-9])" "${2}$1" $labels.host }} {{ match "^db" $labels.host }}'
          links: '{{ graphLink "a + b" }} {{ tableLink "up" }} {{ urlquery "a b/c" }}'
          query: '{{ range query "other" | sortByLabel "rank" }}{{ label "id" . }}={{ .Value }}{{ .Labels.missing }} {{ end }}'
          defined: '{{ define "pair" }}{{ .arg0 }}-{{ .arg1 }}{{ end }}{{ template "pair" (args "a" 1e6) }}'
          trimmed: 'a {{- /* nothing */ -}} b {{- with $labels.host }} c {{- end }}'
