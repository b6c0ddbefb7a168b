#compdef {{.Name}}
{{range .All}}
_kerf_complete_{{.Page}}() {
	local context state state_descr line
	local -A opt_args
	_arguments -S : \
{{- range .Options}}{{$option := .}}{{range .Names}}
		{{sh (printf "*%s[%s]" . (zsh $option.Help))}}{{with $option.Value}}{{sh (printf ":%s:%s" (zsh .) $option.Offer.ZshAction)}}{{end}} \
{{- end}}{{end}}
{{- if .Subcommands}}
		'1:command:->command' '*::argument:->argument'
	local -a subcommands=({{range .Subcommands}}
		{{sh (printf "%s:%s" .Name .Usage)}}{{end}}
	)
	case $state in
	command) _describe command subcommands ;;
	argument) (( $+functions[_kerf_complete_{{.Page}}-$line[1]] )) && _kerf_complete_{{.Page}}-$line[1] ;;
	esac
{{- else}}
		{{sh (printf "*:operand:%s" .Offer.ZshAction)}}
{{- end}}
}
{{end}}
_kerf_complete_{{.Name}} "$@"
