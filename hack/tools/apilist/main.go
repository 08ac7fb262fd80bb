// Apilist prints the exported API of the module in the working directory, one
// promise a line. A change is incompatible if it removes or alters a line.
package main

import (
	"fmt"
	"go/token"
	"go/types"
	"log"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, "./...")
	if err != nil {
		log.Fatalf("loading the module: %v", err)
	}
	if packages.PrintErrors(loaded) > 0 {
		log.Fatal("the module does not compile: fix the errors above")
	}
	var lines []string
	for _, pkg := range loaded {
		path := strings.TrimPrefix(pkg.PkgPath, pkg.Module.Path+"/")
		if strings.HasPrefix(path, "examples/") || slices.Contains(strings.Split(path, "/"), "internal") {
			continue
		}
		for _, name := range pkg.Types.Scope().Names() {
			if token.IsExported(name) {
				for _, promise := range promises(pkg.Types.Scope().Lookup(name)) {
					lines = append(lines, path+": "+strings.ReplaceAll(promise, pkg.Module.Path+"/", ""))
				}
			}
		}
	}
	slices.Sort(lines)
	fmt.Println(strings.Join(lines, "\n"))
}

func promises(object types.Object) []string {
	p := printer{types.RelativeTo(object.Pkg())}
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), p.text(object.Type()), object.Val().ExactString())}
	case *types.Func:
		return []string{p.function("func ", object)}
	case *types.TypeName:
		return p.typeName(object)
	default:
		return []string{fmt.Sprintf("var %s %s", object.Name(), p.text(object.Type()))}
	}
}

// hidden matches the parameter of an option, whose name no caller can use.
var hidden = regexp.MustCompile(`\(\*[a-z]\w*\)`)

type printer struct{ qualify types.Qualifier }

func (p printer) text(t types.Type) string { return types.TypeString(t, p.qualify) }

// function leaves the parameters' names out, because no caller depends on them.
func (p printer) function(prefix string, f *types.Func) string {
	list := func(tuple *types.Tuple) string {
		var parts []string
		for v := range tuple.Variables() {
			parts = append(parts, p.text(v.Type()))
		}
		if last := len(parts) - 1; tuple == f.Signature().Params() && f.Signature().Variadic() {
			parts[last] = "..." + strings.TrimPrefix(parts[last], "[]")
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	name := f.Name()
	for parameter := range f.Signature().TypeParams().TypeParams() {
		name += fmt.Sprintf("[%s %s]", parameter, p.text(parameter.Constraint()))
	}
	return strings.TrimSuffix(prefix+name+list(f.Signature().Params())+" "+list(f.Signature().Results()), " ()")
}

func (p printer) typeName(object *types.TypeName) (lines []string) {
	name := p.text(object.Type())
	switch underlying := object.Type().Underlying().(type) {
	case *types.Interface:
		// One line, because a new method breaks every implementation.
		for method := range underlying.Methods() {
			lines = append(lines, p.function("", method))
		}
		return []string{fmt.Sprintf("type %s interface { %s }", name, strings.Join(lines, "; "))}
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		open := true
		for field := range underlying.Fields() {
			open = open && field.Exported()
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", object.Name(), field.Name(), p.text(field.Type())))
			}
		}
		if open && types.Comparable(underlying) {
			lines = append(lines, "comparable "+object.Name())
		}
	default:
		lines = append(lines, fmt.Sprintf("type %s %s", name, hidden.ReplaceAllString(p.text(underlying), "(*unexported)")))
	}
	if named, ok := object.Type().(*types.Named); ok {
		for method := range named.Methods() {
			if method.Exported() {
				lines = append(lines, p.function("method ("+p.text(method.Signature().Recv().Type())+") ", method))
			}
		}
	}
	return lines
}
