package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 returns data as UTF-8 with LF line ends and no byte-order mark.
func toUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarkedDecoder(data)), data)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is neither UTF-8 nor UTF-16 text")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	// Files that were joined with cat each bring their own mark.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))

	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not valid UTF-8", number)
		}
	}
	return text, nil
}

// unmarkedDecoder picks the decoder for data without a byte-order mark. A
// manifest begins with an ASCII character, of which UTF-16 leaves one byte zero.
func unmarkedDecoder(data []byte) transform.Transformer {
	switch bytes.IndexByte(data, 0) {
	case 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	default:
		return transform.Nop
	}
}
