package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/cli"
	"github.com/workerkit/workerkit/state"
)

const plain = `{"machineDeployments":{"cpu":{"replicas":2,"machineSets":[{"metadata":{"name":"s"}}],
"machines":[{"metadata":{"name":"m1","labels":{"node":"n1"}},"spec":{"providerID":"vm-1","class":{"name":"c"}}}]}}}`

func inspect(t *testing.T, contents ...string) (code int, stdout, stderr string) {
	var paths []string
	for i, content := range contents {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprint("file", i)))
		require.NoError(t, os.WriteFile(paths[i], []byte(content), 0o600))
	}
	got := execute(t.Context(), cli.Inspect(), "", paths...)
	return got.code, got.out, got.err
}

func TestEveryHolderOfAStateIsRead(t *testing.T) {
	snapshot, err := state.Decode([]byte(plain))
	require.NoError(t, err)
	snapshot.Sealed = true
	sealed, err := state.Encode(snapshot)
	require.NoError(t, err)

	for content, want := range map[string]string{
		plain: "format:   plain\n  sealed:   false",
		"\ufeffkind: Worker\r\nmetadata: {name: w}\r\nstatus:\r\n  state: " + string(sealed):                               fmt.Sprintf("sealed:   true\n  machines: 1\n  size:     %d of %d bytes", len(sealed), state.MaxSize),
		`{"kind":"ShootState","spec":{"gardener":[{"name":"machine-state","type":"machine-state","data":` + plain + `}]}}`: "format:   plain",
		`{"kind":"ShootState","spec":{"extensions":[{"kind":"Worker","name":"w","state":` + string(sealed) + `}]}}`:        "format:   workerkit",
	} {
		code, out, errOut := inspect(t, content)
		require.Equal(t, 0, code, errOut)
		assert.Contains(t, out, want)
		assert.Regexp(t, `cpu +2 +1 +1\n`, out)
		assert.Regexp(t, `m1 +vm-1 +n1 +c\n`, out)
	}
}

func TestTwoFilesAreCompared(t *testing.T) {
	_, out, _ := inspect(t, plain, strings.Replace(plain, "vm-1", "vm-2", 1))
	assert.Contains(t, out, "Machine m1: provider ID vm-1 -> vm-2\n")
	_, out, _ = inspect(t, plain, plain)
	assert.Contains(t, out, "the same deployments")
}

func TestMissingStateIsNotShownAsEmpty(t *testing.T) {
	code, out, _ := inspect(t, "kind: Worker")
	assert.Equal(t, 0, code)
	assert.Contains(t, out, "There is no state here")
}

func TestBadInputNamesTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"kind: Secret":                          "has no Worker, ShootState or bare state",
		"kind: Worker\n---\nkind: Worker":       "keep one",
		`{"state":"AAAA"}`:                      "machine state is unreadable",
		"kind: Worker\nstatus: {state: {a: 1}}": "machine state is unreadable",
	} {
		code, out, errOut := inspect(t, content)
		assert.Equal(t, 1, code)
		assert.Empty(t, out)
		assert.Contains(t, errOut, want)
	}
	code, _, errOut := inspect(t)
	assert.Equal(t, 2, code)
	assert.Contains(t, errOut, "Usage")
}

func TestControlCharactersDoNotReachTheTerminal(t *testing.T) {
	code, out, errOut := inspect(t, strings.Replace(plain, "vm-1", `vm\u001b[2J\u0007`, 1))
	require.Equal(t, 0, code, errOut)
	assert.Contains(t, out, "vm\ufffd[2J\ufffd")
}

func TestADifferenceIsPrintedForScripts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "before.json")
	require.NoError(t, os.WriteFile(path, []byte(plain), 0o600))
	got := execute(t.Context(), cli.Inspect(), strings.Replace(plain, "m1", "m2", 1), "-f", path, "-f", "-", "-o", "yaml")
	require.Equal(t, 0, got.code, got.err)
	assert.Contains(t, got.out, "differences:\n- change: removed\n  kind: Machine\n  name: m1\n")
}
