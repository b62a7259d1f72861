package embedded

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const wordSize = int(unsafe.Sizeof(uintptr(0)))

// image is the engine's library as this process has loaded it. Changes to it alter only this
// process's memory, and must be made before the engine runs.
type image struct {
	*elf.File
	library uintptr
	symbols []elf.Symbol
	// base turns an address in the file into one in memory.
	base uintptr
}

func openImage(engine string, library uintptr) (*image, error) {
	file, err := elf.Open(engine)
	if err != nil {
		return nil, err
	}
	symbols, symbolsErr := file.DynamicSymbols()
	loadedAt, lookupErr := purego.Dlsym(library, runSymbol)
	anchor := slices.IndexFunc(symbols, func(symbol elf.Symbol) bool { return symbol.Name == runSymbol })
	if anchor < 0 || lookupErr != nil {
		return nil, errors.Join(fmt.Errorf("the engine has no %s", runSymbol), symbolsErr, lookupErr, file.Close())
	}
	return &image{file, library, symbols, loadedAt - uintptr(symbols[anchor].Value)}, nil
}

// memory returns what was loaded from an address in the file.
func (m *image) memory(address, size uint64) []byte {
	loadedAt := m.base + uintptr(address)
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&loadedAt)), size)
}

func (m *image) section(name string) ([]byte, error) {
	section := m.Section(name)
	if section == nil {
		return nil, fmt.Errorf("the engine has no %s section", name)
	}
	return m.memory(section.Addr, section.Size), nil
}

func asWords(memory []byte) []uintptr {
	return unsafe.Slice((*uintptr)(unsafe.Pointer(&memory[0])), len(memory)/wordSize)
}

// overwrite copies words into a table of addresses that the loader may have made read-only.
func overwrite(table []uintptr, words ...uintptr) error {
	start := unsafe.Pointer(&table[0])
	intoPage := int(uintptr(start)) % os.Getpagesize()
	pages := unsafe.Slice((*byte)(unsafe.Add(start, -intoPage)), intoPage+len(words)*wordSize)
	if err := unix.Mprotect(pages, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return err
	}
	copy(table, words)
	return nil
}
