// Package borrow lets decoders return text without copying it.
package borrow

import "unsafe"

// String returns b as a string that shares its memory, and so holds only until b changes.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
