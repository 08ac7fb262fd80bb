package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/state"
)

// transferFlags are those that move and recover share.
type transferFlags struct {
	dryRun, yes bool
	timeout     time.Duration
	owner       ownerFlag
	format      format
}

func (f *transferFlags) addTo(cmd *cobra.Command) {
	f.owner = "auto"
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only run the checks")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "the longest time for each wait")
	cmd.Flags().Var(&f.owner, "owner", "who owns the machine state, if the extension pins that: auto, extension or gardenlet")
	complete(cmd, "owner", cobra.FixedCompletions([]string{"auto", "extension", "gardenlet"}, cobra.ShellCompDirectiveNoFileComp))
	f.format.addTo(cmd)
}

func (f *transferFlags) validate() error {
	if f.timeout <= 0 {
		return usagef("--timeout is %s; give a time such as 10m", f.timeout)
	}
	return nil
}

func (f *transferFlags) options() []component.Option {
	return []component.Option{component.WithTimeout(f.timeout), component.WithOwner(owners[f.owner])}
}

func withProgress(cmd *cobra.Command) component.Option {
	return component.WithProgress(func(line string) { notef(cmd, "%s  %s", time.Now().Format(time.TimeOnly), line) })
}

type ownerFlag string

var owners = map[ownerFlag]state.Owner{"auto": state.OwnerAuto, "extension": state.OwnerExtension, "gardenlet": state.OwnerGardenlet}

func (o *ownerFlag) String() string { return string(*o) }
func (*ownerFlag) Type() string     { return "owner" }

func (o *ownerFlag) Set(value string) error {
	if _, known := owners[ownerFlag(value)]; !known {
		return errors.New("choose auto, extension or gardenlet")
	}
	*o = ownerFlag(value)
	return nil
}

// confirm asks on standard error, and reads the answer from standard input.
func (f *transferFlags) confirm(ctx context.Context, cmd *cobra.Command, question string) error {
	if f.yes {
		return nil
	}
	fmt.Fprintf(printable{cmd.ErrOrStderr()}, "%s [y/N] ", question)
	answer, err := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if err != nil {
		notef(cmd, "")
	}
	switch {
	case ctx.Err() != nil:
		return exitError{errors.New("interrupted; nothing was changed"), exitInterrupted}
	case slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))):
		return nil
	default:
		return errors.New("not confirmed, so nothing was changed; answer y, or add --yes")
	}
}

// withResumeLine replaces the error of an interrupted command by the line that resumes it. That
// has the resolved flags too, because the kubeconfig's current context may change until then.
func withResumeLine(ctx context.Context, cmd *cobra.Command, args []string, resolved map[string]string, err error) error {
	if ctx.Err() == nil {
		return err
	}
	words, advice := []string{cmd.CommandPath()}, "resume with"
	for _, arg := range args {
		words = append(words, shellQuote(arg))
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		values := []string{cmp.Or(resolved[flag.Name], flag.Value.String())}
		if list, repeated := flag.Value.(pflag.SliceValue); repeated {
			values = list.GetSlice()
		}
		if flag.Name == "filename" && slices.Contains(values, "-") {
			advice = "give the backup on standard input again, and resume with"
		}
		for _, value := range values {
			if flag.Changed || resolved[flag.Name] != "" {
				words = append(words, "--"+flag.Name+"="+shellQuote(value))
			}
		}
	})
	return exitError{fmt.Errorf("interrupted; the VMs keep running, but nothing may replace a broken one until you %s:\n  %s", advice, strings.Join(words, " ")), exitInterrupted}
}

var plainWord = regexp.MustCompile(`^[\w./:@=,+-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// transferReport is the result of a move or a recovery.
type transferReport struct {
	Name string `json:"name"`
	// Namespace is the destination's.
	Namespace string `json:"namespace"`
	DryRun    bool   `json:"dryRun,omitempty"`
	// Resumed says that an earlier run had begun it.
	Resumed bool `json:"resumed,omitempty"`
	// Saved counts the Machines in the snapshot.
	Saved      int      `json:"saved"`
	Kept       []string `json:"kept,omitempty"`
	Adopted    []string `json:"adopted,omitempty"`
	Unverified []string `json:"unverified,omitempty"`
	Retired    []string `json:"retired,omitempty"`
	// summary is the text's first line.
	summary string
}

func countSaved(snapshot *state.Snapshot) int {
	if snapshot == nil {
		return 0
	}
	return len(snapshot.Machines())
}

func (r transferReport) text(out io.Writer) {
	fmt.Fprintln(out, r.summary)
	for _, part := range []struct {
		what  string
		names []string
	}{
		{"Adopted from the cloud", r.Adopted},
		{"Adopted, and perhaps out of date; delete such a Machine to have it replaced", r.Unverified},
		{"Gone since the snapshot, by a deletion, a roll or a scale-down", r.Retired},
	} {
		if len(part.names) > 0 {
			fmt.Fprintf(out, "%s: %s\n", part.what, prose.List(part.names))
		}
	}
}
