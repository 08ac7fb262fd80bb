package acme

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageShowsThisCode(t *testing.T) {
	read := func(path string) string {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(content)
	}
	page := read("../../docs/providers.md")
	var shown []string
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
		shown = append(shown, block[1])
	}
	assert.Equal(t, []string{read("provider.go"), read("provider_test.go")}, shown)
	assert.Contains(t, page, "```text\n"+read("testdata/names.golden")+"```")
}
