// Package prose puts counts and lists of names into messages.
package prose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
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

// escapeCodes matches a terminal's control sequences, such as those for color.
var escapeCodes = regexp.MustCompile("\x1b\\[[0-?]*[ -/]*[@-~]")

// Plain returns text that is safe to show and to store. It has no control
// character but line breaks, and takes at most limit bytes as a JSON string. A
// longer text is cut, and ends with an ellipsis.
func Plain(text string, limit int) string {
	const ellipsis = "…"
	var plain strings.Builder
	size, fits := 0, 0
	for _, r := range escapeCodes.ReplaceAllString(text, "") {
		if r != '\n' && !unicode.IsGraphic(r) {
			r = ' '
		}
		size += sizeInJSON(r)
		if size > limit {
			return plain.String()[:fits] + ellipsis
		}
		plain.WriteRune(r)
		if size <= limit-len(ellipsis) {
			fits = plain.Len()
		}
	}
	return plain.String()
}

func sizeInJSON(r rune) int {
	switch r {
	case '<', '>', '&':
		return len(`\u003c`)
	case '"', '\\', '\n':
		return 2
	default:
		return utf8.RuneLen(r)
	}
}

// MaxStatusText bounds an error in a Worker's status. It is stored there twice,
// and state.MaxSize leaves 64 KiB for the whole status to grow.
const MaxStatusText = 16 << 10

// PlainError returns an error that wraps err, and whose message is [Plain] and
// fits into a Worker's status.
func PlainError(err error) error {
	if text := Plain(err.Error(), MaxStatusText); text != err.Error() {
		return plainError{text, err}
	}
	return err
}

type plainError struct {
	text  string
	cause error
}

func (e plainError) Error() string { return e.text }
func (e plainError) Unwrap() error { return e.cause }
