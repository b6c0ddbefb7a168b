{{define "offer"}}{{if .Files}} -F{{else}} -f{{end}}{{with .Lister}} -a {{fish (printf "(%s)" .)}}{{end}}{{end -}}
{{define "when"}}complete -c {{index .Path 0}}{{range slice .Path 1}} -n '__fish_seen_subcommand_from {{.}}'{{end}}
{{- with .Subcommands}} -n 'not __fish_seen_subcommand_from{{range .}} {{.Name}}{{end}}'{{end}}{{end -}}
{{range .All}}{{$command := . -}}
{{template "when" .}}{{template "offer" .Offer}}
{{range .Subcommands -}}
{{template "when" $command}} -a {{.Name}} -d {{fish .Usage}}
{{end -}}
{{range .Options -}}
{{template "when" $command}}{{range .Names}}{{if eq (len .) 2}} -s {{slice . 1}}{{else}} -l {{slice . 2}}{{end}}{{end}}
{{- if .Value}} -r{{template "offer" .Offer}}{{end}} -d {{fish .Help}}
{{end -}}
{{end -}}
