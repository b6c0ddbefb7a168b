package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
)

const timeWithZone = "2006-01-02 15:04 MST"

// wantsJSON reads the option -F.
func wantsJSON(c *cli.Context) (bool, error) {
	if c.IsSet("F") && !strings.EqualFold(c.String("F"), "json") {
		return false, fmt.Errorf("illegal -F value %+.40q; use json", c.String("F"))
	}
	return c.IsSet("F"), nil
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

// tell writes a line for the person who runs the command, and keeps it out of the output.
func tell(format string, args ...any) { fmt.Fprintf(os.Stderr, "kerf: "+format+"\n", args...) }
