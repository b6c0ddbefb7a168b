// Package manual writes man pages, shell completions and the reference page, from the commands and the attribute tables.
package manual

import (
	"bytes"
	"embed"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/commands"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/internal/version"
)

//go:embed templates
var templates embed.FS

func execute(name string, data any) ([]byte, error) {
	page, err := template.New(name).Funcs(template.FuncMap{
		"join": strings.Join, "upper": strings.ToUpper, "lines": strings.Lines, "version": func() string { return version.Number },
		"roff": roff, "closes": closes, "cell": cell, "sh": render.ShellWord, "fish": fishWord, "zsh": zshText,
	}).ParseFS(templates, "templates/"+name)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = page.Execute(&out, data)
	return out.Bytes(), err
}

// Reference returns docs/reference.md.
func Reference() ([]byte, error) { return execute("reference.md", sections()) }

// Install writes the man pages and completions of kerf and of PBS's commands, into a folder such as /usr/share.
func Install(share string, kerf *cli.App) error {
	programs := []*command{describeApp(kerf)}
	for _, name := range commands.Names() {
		programs = append(programs, describeApp(commands.App(name)))
	}
	var failure error
	write := func(path, name string, data any) {
		if failure == nil {
			failure = writeFile(filepath.Join(share, path), name, data)
		}
	}
	for _, section := range sections() {
		write("man/man7/"+section.Page+".7", "attributes.7", section)
	}
	for _, program := range programs {
		for _, command := range program.All() {
			write("man/man1/"+command.Page()+".1", "command.1", commandPage{command, programs, sections()})
		}
		write("bash-completion/completions/"+program.Name(), "completion.bash", program)
		write("zsh/site-functions/_"+program.Name(), "completion.zsh", program)
		write("fish/vendor_completions.d/"+program.Name()+".fish", "completion.fish", program)
	}
	return failure
}

// commandPage is a man page, and the pages that it can refer to.
type commandPage struct {
	Command  *command
	Programs []*command
	Sections []section
}

func writeFile(path, name string, data any) error {
	text, err := execute(name, data)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// roff makes one line safe in a man page.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`).Replace(strings.TrimRight(text, "\n"))
	if strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}

// closes reports whether a line of help was ended on purpose, and not because it was full.
func closes(line string) bool {
	return strings.HasSuffix(line, ".\n") || strings.HasSuffix(line, "]\n")
}

// cell makes a text safe in a Markdown table.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(text)
}

func fishWord(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'"
}

// zshText makes a text safe as a description in a spec of _arguments or _describe.
func zshText(text string) string {
	return strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, ":", `\:`).Replace(text)
}
