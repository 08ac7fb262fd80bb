// Package prose puts counts and lists of names into messages.
package prose

import (
	"fmt"
	"slices"
	"strings"
)

// maxNames keeps a message about thousands of machines readable in a status.
const maxNames = 10

// List returns the names in order, and only counts those past the tenth.
func List(names []string) string {
	sorted := slices.Sorted(slices.Values(names))
	if len(sorted) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(sorted[:maxNames], ", "), len(sorted)-maxNames)
	}
	return strings.Join(sorted, ", ")
}

// Count returns "1 machine" or "2 machines".
func Count[N int | int32](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// Truncate returns at most limit bytes of text, and shows where it was cut.
func Truncate(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}
