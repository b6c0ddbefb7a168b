{{define "offer"}}{{if .Files}}files=1; {{end}}{{if .Unfinished}}compopt -o nospace; {{end}}{{with .Lister}}words=$({{.}}) {{end}}{{end -}}
_kerf_complete_{{.Name}}() {
	local command={{.Name}} files='' words='' word
{{- if .Subcommands}}
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		case "$command $word" in
		{{range $i, $c := slice .All 1}}{{if $i}} | {{end}}{{sh $c.Typed}}{{end}}) command+=" $word" ;;
		esac
	done
{{- end}}
	case "$command/$3/$2" in
{{- range .All}}{{$typed := sh .Typed}}
{{- range .Options}}{{if .Value}}
	{{range $i, $name := .Names}}{{if $i}} | {{end}}{{$typed}}/{{$name}}/*{{end}}) {{template "offer" .Offer}};;
{{- end}}{{end}}
	{{$typed}}/*/-*) words='{{range .Options}}{{join .Names " "}} {{end}}' ;;
	{{$typed}}/*) {{with .Subcommands}}words='{{range .}}{{.Name}} {{end}}' {{else}}{{template "offer" .Offer}}{{end}};;
{{- end}}
	esac
	COMPREPLY=()
	if [[ $files ]]; then
		compopt -o filenames
		mapfile -t COMPREPLY < <(compgen -f -- "$2")
	fi
	while read -r word; do
		[[ $word && $word == "$2"* ]] && COMPREPLY+=("$word")
	done <<< "${words// /$'\n'}"
}
complete -F _kerf_complete_{{.Name}} {{.Name}}
