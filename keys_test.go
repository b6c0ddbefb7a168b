package kerf_test

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	keysFile = "testdata/keys.txt"
	addKeys  = "make keys"
	retired  = " retired"
)

// key is one CBOR key of one struct. A struct that is encoded as an array cannot grow, so it has the one key "array".
type key struct{ owner, number string }

// keyTable gives each key's field and type.
type keyTable map[key]string

// TestNoKeyIsReused compares every struct that has CBOR keys with the table of all that there ever were.
func TestNoKeyIsReused(t *testing.T) {
	text, err := os.ReadFile(keysFile)
	if err != nil {
		t.Fatal(err)
	}
	recorded, declared := parseKeys(t, string(text)), declaredKeys(t)
	for _, fault := range changedKeys(recorded, declared) {
		t.Error(fault)
	}
	added := maps.Clone(declared)
	maps.DeleteFunc(added, func(k key, _ string) bool { return recorded[k] != "" })
	if len(added) == 0 {
		return
	}
	if os.Getenv("KERF_UPDATE") == "" {
		t.Fatalf("%s lacks these keys; add them with %q:\n%s", keysFile, addKeys, added)
	}
	maps.Copy(recorded, added)
	if err := os.WriteFile(keysFile, []byte(recorded.String()), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestAChangedKeyIsNoticed(t *testing.T) {
	const table = "job.Job 1 Name string\njob.Job 2 Size int64 retired"
	for declared, faults := range map[string]int{
		"job.Job 1 Name string":                       0,
		"job.Job 1 Name string\njob.Job 3 Age int64":  0,
		"job.Job 1 Name []byte":                       1,
		"job.Job 1 Queue string":                      1,
		"job.Job 3 Name string":                       1,
		"job.Job 1 Name string\njob.Job 2 Size int64": 1,
	} {
		if got := changedKeys(parseKeys(t, table), parseKeys(t, declared)); len(got) != faults {
			t.Errorf("%q gives %q", declared, got)
		}
	}
}

func changedKeys(recorded, declared keyTable) (faults []string) {
	for k, was := range recorded {
		switch is := declared[k]; {
		case is == "" && !strings.HasSuffix(was, retired):
			faults = append(faults, fmt.Sprintf("%s has lost key %s, %q: in %s, rename its struct too, or end its line with%s", k.owner, k.number, was, keysFile, retired))
		case is != "" && is != was:
			faults = append(faults, fmt.Sprintf("key %s of %s was %q, and is now %q: take a new key, or for a mere new name edit %s", k.number, k.owner, was, is, keysFile))
		}
	}
	slices.Sort(faults)
	return faults
}

func parseKeys(t *testing.T, text string) keyTable {
	table := keyTable{}
	for line := range strings.Lines(text) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if len(words) < 3 {
			t.Fatalf("%s: %q is not a struct, a key, a field and a type", keysFile, line)
		}
		table.add(t, key{words[0], words[1]}, words[2])
	}
	return table
}

func (table keyTable) add(t *testing.T, k key, field string) {
	if table[k] != "" {
		t.Errorf("key %s of %s is both %q and %q", k.number, k.owner, table[k], field)
	}
	table[k] = field
}

func (table keyTable) String() string {
	var text strings.Builder
	for _, k := range slices.SortedFunc(maps.Keys(table), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(len(a.number), len(b.number)), cmp.Compare(a.number, b.number))
	}) {
		fmt.Fprintln(&text, k.owner, k.number, table[k])
	}
	return text.String()
}

func declaredKeys(t *testing.T) keyTable {
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax}, "./...")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("cannot load the packages:", err)
	}
	table := keyTable{}
	for _, p := range loaded {
		for _, file := range p.Syntax {
			names := map[ast.Node]string{}
			for node := range ast.Preorder(file) {
				if spec, ok := node.(*ast.TypeSpec); ok {
					names[spec.Type] = p.Name + "." + spec.Name.Name
				}
				literal, ok := node.(*ast.StructType)
				if !ok || !hasKeys(p.TypesInfo.TypeOf(literal).(*types.Struct)) {
					continue
				}
				if names[node] == "" {
					t.Errorf("%s: a struct with keys needs a name", p.Fset.Position(node.Pos()))
				}
				table.addStruct(t, names[node], p.TypesInfo.TypeOf(literal).(*types.Struct))
			}
		}
	}
	return table
}

func cborTag(s *types.Struct, i int) string { return reflect.StructTag(s.Tag(i)).Get("cbor") }

func hasKeys(s *types.Struct) bool {
	for i := range s.NumFields() {
		if cborTag(s, i) != "" {
			return true
		}
	}
	return false
}

func (table keyTable) addStruct(t *testing.T, owner string, s *types.Struct) {
	if cborTag(s, 0) == ",toarray" {
		table.add(t, key{owner, "array"}, encodedFields(s))
		return
	}
	for i := range s.NumFields() {
		field := s.Field(i)
		number, _, _ := strings.Cut(cborTag(s, i), ",")
		embedded, isStruct := pointee(field.Type()).Underlying().(*types.Struct)
		switch {
		case number == "" && field.Embedded() && isStruct:
			inner := keyTable{}
			inner.addStruct(t, owner, embedded)
			for k, promoted := range inner {
				name, _, _ := strings.Cut(promoted, " ")
				if _, path, _ := types.LookupFieldOrMethod(s, false, nil, name); len(path) > 1 { // else the outer field hides it
					table.add(t, k, promoted)
				}
			}
		case field.Exported() && number != "-":
			table.add(t, key{owner, cmp.Or(number, field.Name())}, field.Name()+" "+encodedType(field.Type()))
		}
	}
}

func pointee(of types.Type) types.Type {
	if pointer, ok := of.(*types.Pointer); ok {
		return pointer.Elem()
	}
	return of
}

func encodedFields(s *types.Struct) string {
	var fields []string
	for field := range s.Fields() {
		if field.Exported() {
			fields = append(fields, field.Name()+" "+encodedType(field.Type()))
		}
	}
	return "{" + strings.Join(fields, "; ") + "}"
}

// encodedType leaves out what the encoding does not show, such as a pointer or the name of a number's type.
func encodedType(of types.Type) string {
	name := types.TypeString(types.Unalias(of), (*types.Package).Name)
	encodesItself, _, _ := types.LookupFieldOrMethod(of, true, nil, "MarshalCBOR")
	switch shape := of.Underlying().(type) {
	case *types.Pointer:
		return encodedType(shape.Elem())
	case *types.Struct:
		if encodesItself != nil || hasKeys(shape) {
			return name
		}
		return name + encodedFields(shape)
	case *types.Slice:
		if encodesItself != nil {
			return name
		}
		return "[]" + encodedType(shape.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", shape.Len(), encodedType(shape.Elem()))
	case *types.Map:
		return "map[" + encodedType(shape.Key()) + "]" + encodedType(shape.Elem())
	case *types.Basic:
		return types.Typ[shape.Kind()].Name()
	}
	return name
}
