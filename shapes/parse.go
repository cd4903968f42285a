package shapes

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

var (
	assignment = regexp.MustCompile(`(\w)=(\d)`)
	lensList   = regexp.MustCompile(lensKey + `=(\[.*\])`)
)

// Parse reads sizes such as "seq_lens=[64, 3] dk=80". An axis that is left out is as small as it can be.
func (sp *Space) Parse(text string) (Shape, error) {
	var lens []int
	if list := lensList.FindStringSubmatch(text); list != nil {
		if json.Unmarshal([]byte(list[1]), &lens) != nil {
			return Shape{}, fmt.Errorf("%s is %s; write every length out, as in [64,3]", lensKey, list[1])
		}
		text = strings.Replace(text, list[0], "", 1)
	}
	region, err := sp.Region(assignment.ReplaceAllString(strings.Join(strings.Fields(text), ","), "$1==$2"), false)
	if err != nil {
		return Shape{}, err
	}
	shape := region.Smallest()
	if lens != nil {
		shape.Lens = lens
	}
	return shape, sp.Validate(shape)
}
