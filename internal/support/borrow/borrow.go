// Package borrow lets decoders return text without copying it.
package borrow

import "unsafe"

// String returns b as a string that shares its memory, and so holds only until b changes.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Offset finds where in data, at or after from, the slice part starts. It is -1
// if part is empty or lies elsewhere, as does a string whose escapes were resolved.
func Offset(part, data []byte, from int) int {
	for at := from; at < len(data) && len(part) > 0; at++ {
		if &data[at] == &part[0] {
			return at
		}
	}
	return -1
}
