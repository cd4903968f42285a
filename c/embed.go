// Package c holds the C files that opdiff init writes.
package c

import _ "embed"

// Header is opdiff.h, which serves a kernel from C or C++.
//
//go:embed opdiff.h
var Header string

// Starter is a working kernel. It includes [Header] as opdiff.h.
//
//go:embed starter/kernel.c
var Starter string
