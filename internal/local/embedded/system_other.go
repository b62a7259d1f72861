//go:build !linux

package embedded

import "os"

// patchEngine does nothing, since the patches are made through the tables of an ELF file.
func patchEngine(string, uintptr) error { return nil }

func syncData(file *os.File) error { return file.Sync() }
