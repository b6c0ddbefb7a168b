package cmdline

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

const helpIndent, helpWidth = 20, 100

// help lists each option once. urfave/cli's own text repeats those that may be repeated, which here is most.
func help(app *cli.App) []byte {
	buf := fmt.Appendf(nil, "%s: %s\n\nusage: %[1]s [options] %[3]s\n\n", app.Name, app.Usage, app.ArgsUsage)
	if app.Description != "" {
		buf = append(buf, app.Description+"\n\n"...)
	}
	for _, flag := range app.VisibleFlags() {
		var names []string
		for _, name := range flag.Names() {
			names = append(names, "--"[:min(len(name), 2)]+name)
		}
		described := flag.(cli.DocGenerationFlag)
		line := "  " + strings.Join(names, ", ")
		if described.TakesValue() {
			_, placeholder, _ := strings.Cut(described.GetUsage(), "`")
			placeholder, _, _ = strings.Cut(placeholder, "`")
			line += " " + strings.ToUpper(cmp.Or(placeholder, "value"))
		}
		line = fmt.Sprintf("%-*s", helpIndent, line)
		for word := range strings.FieldsSeq(strings.ReplaceAll(described.GetUsage(), "`", "")) {
			if len(line)+len(word) >= helpWidth {
				buf, line = append(buf, line+"\n"...), strings.Repeat(" ", helpIndent)
			}
			line += " " + word
		}
		buf = append(buf, line+"\n"...)
	}
	return buf
}
