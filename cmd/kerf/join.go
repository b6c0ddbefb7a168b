package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/pki"
)

const tokenVariable = "KERF_TOKEN"

func joinFlag() cli.Flag {
	return &cli.StringFlag{Name: "join", TakesFile: true, Usage: "the `token` from \"kerf token\", or a file that holds it (default: " + tokenVariable + ")"}
}

// hideToken runs this command again with the token in its environment, since every user can read a daemon's arguments.
func hideToken(c *cli.Context) error {
	if err := noOperands(c); err != nil || !c.IsSet("join") {
		return err
	}
	token, err := readToken(c.String("join"))
	if err != nil {
		return err
	}
	var args []string
	for i := 0; i < len(os.Args); i++ {
		name, _, hasValue := strings.Cut(os.Args[i], "=")
		if name != "--join" && name != "-join" {
			args = append(args, os.Args[i])
		} else if !hasValue {
			i++
		}
	}
	self, err := os.Executable()
	if err = errors.Join(err, os.Setenv(tokenVariable, token.String())); err != nil {
		return err
	}
	return syscall.Exec(self, args, os.Environ())
}

func readToken(tokenOrFile string) (pki.Token, error) {
	token, notToken := pki.ParseToken(tokenOrFile)
	if notToken == nil {
		return token, nil
	}
	file, err := os.Open(tokenOrFile)
	if err != nil {
		if strings.Contains(tokenOrFile, "/") {
			return token, fmt.Errorf("cannot read the token: %w", err)
		}
		return token, notToken
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 64<<10))
	if err == nil {
		token, err = pki.ParseToken(strings.TrimPrefix(string(text), "\ufeff"))
	}
	if err != nil {
		return token, fmt.Errorf("%s: %w", tokenOrFile, err)
	}
	return token, nil
}

// takeToken returns the token, or nil, and keeps it from hooks and jobs.
func takeToken() (*pki.Token, error) {
	text := os.Getenv(tokenVariable)
	os.Unsetenv(tokenVariable)
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	token, err := readToken(text)
	return &token, err
}
