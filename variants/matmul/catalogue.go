package matmul

import "github.com/opdiff/opdiff/variants/catalogue"

func Catalogue() []catalogue.Variant { return nil }
