// Package python holds the Python files that opdiff init writes.
package python

import _ "embed"

// Adapter is opdiff_adapter.py, which serves a Python function as a kernel.
//
//go:embed opdiff_adapter.py
var Adapter string

// Starter is a working NumPy kernel. It imports [Adapter] as opdiff_adapter.
//
//go:embed starter_kernel.py
var Starter string
