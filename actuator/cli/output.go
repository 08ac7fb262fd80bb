package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// format is the value of --output. "" is text for a person.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("choose json or yaml")
	}
	*f = format(value)
	return nil
}

func (f *format) addTo(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print json or yaml")
	complete(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, with) // It fails only for an unknown flag.
}

// report is a command's result. Its JSON form is a promise to scripts.
type report interface {
	text(io.Writer)
}

func (f format) print(cmd *cobra.Command, r report) error {
	if f == "" {
		r.text(printable{cmd.OutOrStdout()})
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	data = append(data, '\n')
	if err == nil && f == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = cmd.OutOrStdout().Write(data)
	}
	return err
}

// printTable aligns the columns, which tabs separate.
func printTable(out io.Writer, header string, rows []string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	for _, row := range rows {
		fmt.Fprintln(table, row)
	}
	_ = table.Flush() // There is nowhere left to report that.
}

// notef writes to standard error, so that standard output has only the result.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(printable{cmd.ErrOrStderr()}, format+"\n", args...)
}

// printable keeps the control characters of a file or of an object from reaching the terminal.
type printable struct{ io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := p.Writer.Write(bytes.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text))
	return len(text), err
}
