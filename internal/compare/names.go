package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// plainName drops letter case, and the path that a nested dictionary or a module puts before a name.
func plainName(name string) string {
	return strings.ToLower(strings.TrimSpace(name[len(parent(name)):]))
}

func parent(name string) string { return name[:strings.LastIndexAny(name, "./")+1] }

// protocolName returns "" for a tensor that the operator does not know.
func protocolName(dumps *op.Dumps, given string, renames map[string]string) string {
	name := plainName(given)
	for theirs, ours := range renames {
		if strings.EqualFold(theirs, given) {
			name = strings.ToLower(ours)
		}
	}
	for _, names := range slices.Concat(dumps.Inputs, dumps.Outputs) {
		if slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name) }) {
			return names[0]
		}
	}
	return ""
}

func nameTensors(d *op.Dump, operator *op.Operator, file tensor.File, renames map[string]string) (unused []string, err error) {
	given := slices.Sorted(maps.Keys(file.Tensors))
	for _, theirs := range slices.Sorted(maps.Keys(renames)) {
		if !slices.ContainsFunc(given, func(name string) bool { return strings.EqualFold(name, theirs) }) {
			return nil, fmt.Errorf("--name speaks of %s, and its tensors are %s", theirs, list(given))
		}
		if renames[theirs] != "" && protocolName(operator.Dumps, theirs, renames) == "" {
			return nil, fmt.Errorf("%s has no tensor %s; it has %s", operator.Name, renames[theirs], firstNames(slices.Concat(operator.Dumps.Inputs, operator.Dumps.Outputs)))
		}
	}
	d.Tensors, d.Given = map[string]tensor.Tensor{}, map[string]string{}
	for _, theirs := range given {
		t, name := file.Tensors[theirs], protocolName(operator.Dumps, theirs, renames)
		switch other, taken := d.Given[name]; {
		case name == "":
			unused = append(unused, theirs)
		case taken:
			return nil, fmt.Errorf("both %s and %s could be %s; say what one is with --name THEIRS=OURS, from %s, or leave it out with --name THEIRS=",
				other, theirs, name, firstNames(operator.Dumps.Inputs))
		case t.DType.Size() == 0:
			return nil, fmt.Errorf("%s has the type %s, which opdiff does not compute with", theirs, t.DType)
		default:
			d.Tensors[name], d.Given[name] = t, theirs
		}
	}
	if !slices.ContainsFunc(operator.Dumps.Outputs, func(names []string) bool { return d.Given[names[0]] != "" }) {
		return nil, fmt.Errorf("it has no output to judge among %s; add --name THEIRS=OURS for one of %s", list(given), firstNames(operator.Dumps.Outputs))
	}
	return unused, nil
}

func firstNames(tensors [][]string) string {
	var names []string
	for _, known := range tensors {
		names = append(names, known[0])
	}
	return strings.Join(names, ", ")
}

func list(names []string) string {
	const most = 16
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

// Join makes one dump of files that have no tensor's name in common, such as inputs and outputs. Otherwise it returns them as they are.
func Join(files []tensor.File) ([]tensor.File, error) {
	var conflict error
	joined, seen := tensor.File{Tensors: map[string]tensor.Tensor{}, Metadata: map[string]string{}}, map[string]int{}
	for i, file := range files {
		for name := range file.Tensors {
			if earlier, ok := seen[strings.ToLower(name)]; ok && earlier != i {
				return files, nil
			}
			seen[strings.ToLower(name)] = i
		}
		maps.Copy(joined.Tensors, file.Tensors)
		for _, key := range slices.Sorted(maps.Keys(file.Metadata)) {
			if earlier, ok := joined.Metadata[key]; ok && earlier != file.Metadata[key] {
				conflict = fmt.Errorf("the files are one dump, but give %s as both %q and %q", key, earlier, file.Metadata[key])
			}
			joined.Metadata[key] = file.Metadata[key]
		}
	}
	return []tensor.File{joined}, conflict
}
