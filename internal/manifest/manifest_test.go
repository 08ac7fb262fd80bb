package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/workerkit/workerkit/internal/manifest"
)

const (
	appleYAML = "apiVersion: v1\nkind: Fruit\nmetadata:\n  name: apple\n  namespace: bowl\nnote: |\n  süß\n  ---\n"
	pearYAML  = "apiVersion: v1\nkind: Fruit\nmetadata:\n  name: pear\n"
	appleJSON = `{"apiVersion":"v1","kind":"Fruit","metadata":{"name":"apple","namespace":"bowl"},"note":"süß\n---\n"}`
	pearJSON  = `{"apiVersion":"v1","kind":"Fruit","metadata":{"name":"pear"}}`
)

func parse(text string) (*manifest.File, error) {
	return manifest.Parse("in.yaml", strings.NewReader(text))
}

func TestEveryFormInEveryEncodingGivesTheSameObjects(t *testing.T) {
	item := func(yaml string) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(yaml), "\n", "\n  ") + "\n"
	}
	forms := map[string]string{
		"YAML documents":      appleYAML + "---\n" + pearYAML,
		"empty documents":     "# fruit\n---\n---\n" + appleYAML + "...\n--- # next\n" + pearYAML + "---\n# end\n",
		"YAML List":           "apiVersion: v1\nitems:\n" + item(appleYAML) + item(pearYAML) + "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
		"concatenated JSON":   appleJSON + pearJSON,
		"JSON lines":          "\n" + appleJSON + "\n" + pearJSON + "\n",
		"JSON between dashes": appleJSON + "\n---\n" + pearJSON,
		"JSON List":           `{"kind":"List","items":[` + appleJSON + "," + pearJSON + "]}",
	}
	encodings := map[string]encoding.Encoding{
		"UTF-8":             unicode.UTF8,
		"UTF-8 with BOM":    unicode.UTF8BOM,
		"UTF-16LE with BOM": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with BOM": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	for form, text := range forms {
		for name, enc := range encodings {
			for ending, newline := range map[string]string{"LF": "\n", "CRLF": "\r\n"} {
				t.Run(form+"/"+name+"/"+ending, func(t *testing.T) {
					saved, err := enc.NewEncoder().String(strings.ReplaceAll(text, "\n", newline))
					require.NoError(t, err)

					file, err := parse(saved)

					require.NoError(t, err)
					fruit := file.OfKind("Fruit")
					require.Len(t, fruit, 2)
					assert.Len(t, file.Documents, 2)
					assert.JSONEq(t, appleJSON, string(fruit[0].JSON))
					assert.JSONEq(t, pearJSON, string(fruit[1].JSON))
					assert.Equal(t, []string{"v1", "bowl", "apple"}, []string{fruit[0].APIVersion, fruit[0].Namespace, fruit[0].Name})
				})
			}
		}
	}
}

func TestItemsOfATypedListTakeItsKind(t *testing.T) {
	file, err := parse(`{"apiVersion":"v1","kind":"FruitList","items":[{"metadata":{"name":"fig"}}]}`)

	require.NoError(t, err)
	assert.Equal(t, "v1", file.Documents[0].APIVersion)
	assert.Equal(t, "in.yaml, document 1, item 1 (Fruit fig)", file.Documents[0].String())
}

func TestDocumentNeedsNoKind(t *testing.T) {
	file, err := parse("state: H4sI\n")

	require.NoError(t, err)
	assert.Equal(t, "in.yaml, document 1", file.Documents[0].String())
	assert.JSONEq(t, `{"state":"H4sI"}`, string(file.Documents[0].JSON))
}

func TestErrorsNameThePlaceAndTheRemedy(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"nothing":               {"", "in.yaml holds no object"},
		"comments only":         {"# later\n", "in.yaml holds no object"},
		"empty List":            {"kind: List\nitems: []\n", "check the namespace"},
		"kubectl's table":       {"NAME TYPE\nw    sim\n", "document 1 is no object.*-o yaml"},
		"tab":                   {pearYAML + "---\na:\n\tb: c\n", "in.yaml, document 2: .*line 2"},
		"missing separator":     {pearYAML + pearYAML, `(?s)document 1: .*line 5: key "apiVersion" already set.*--- between`},
		"repeated key":          {`{"a":{"b":1,"b":2}}`, `key "b" already set`},
		"truncated JSON":        {pearJSON + appleJSON[:30], "in.yaml, document 1: .*end of stream"},
		"numeric name":          {"metadata:\n  name: 7\n", "document 1 .*Metadata.Name"},
		"Latin-1":               {"a: s\xfc\xdf\n", "document 1: .*in UTF-8"},
		"UTF-16 without a mark": {"a\x00:\x00 \x00b\x00", "document 1: .*byte-order mark"},
		"binary":                {"\x1f\x8b\x08\x00\x00\x00", "document 1: .*give YAML or JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := parse(tc.text)

			require.Error(t, err)
			assert.Regexp(t, tc.want, err.Error())
		})
	}
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "pear.yaml")
	require.NoError(t, os.WriteFile(path, []byte(pearYAML), 0o600))

	file, err := manifest.Read(path, nil)
	require.NoError(t, err)
	assert.Equal(t, path, file.Name)

	file, err = manifest.Read("-", strings.NewReader(pearYAML))
	require.NoError(t, err)
	assert.Equal(t, "standard input", file.Name)

	_, err = manifest.Read(filepath.Join(dir, "absent.yaml"), nil)
	assert.ErrorIs(t, err, os.ErrNotExist)

	_, err = manifest.Read(dir, nil)
	assert.ErrorContains(t, err, "is a directory")
}

func TestDecode(t *testing.T) {
	type crate struct {
		Size  int32               `json:"size"`
		Label string              `json:"label"`
		Zones []string            `json:"zones"`
		Loads []resource.Quantity `json:"loads"`
	}
	decode := func(text string) (*crate, []string, error) {
		return manifest.Decode[crate](manifest.Document{Origin: "in.json", JSON: []byte(text)})
	}

	got, unknown, err := decode(`{"size":3,"Label":"typo"}`)
	require.NoError(t, err)
	assert.Equal(t, &crate{Size: 3}, got)
	assert.Equal(t, []string{"Label"}, unknown)

	_, _, err = decode(`{"size":"3"}`)
	assert.ErrorContains(t, err, "in.json: json: cannot unmarshal string into Go struct field crate.size")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{appleYAML, appleJSON + pearJSON, "\xff\xfea\x00", "a: &a [*a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parse(text); err == nil {
			assert.NotEmpty(t, file.Documents)
		}
	})
}
