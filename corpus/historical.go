package corpus

import "embed"

//go:embed historical/*.case.json
var historical embed.FS

// Historical returns the built-in case that shows the historical bug, or the faulty variant, with this name.
func Historical(name string) (Saved, bool) {
	text, err := historical.ReadFile("historical/" + name + suffix)
	if err != nil {
		return Saved{}, false
	}
	c, err := Decode(text)
	return Saved{c, name}, err == nil
}
