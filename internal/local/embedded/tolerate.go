package embedded

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// The C++ type names of two handlers of exceptions that escape a thread.
const (
	abortingHandler = "19KillingErrorHandler"
	ignoringHandler = "N4Poco12ErrorHandlerE"
)

// A handler's virtual methods are two destructors, then three exception() overloads.
const (
	firstExceptionMethod = 2
	exceptionMethods     = 3
)

// tolerateBadClients keeps one connection from ending the server.
//
// clickhouse-local aborts on any exception that escapes a connection's thread,
// where clickhouse-server carries on. A client that resets an idle connection,
// names an unknown database or speaks HTTP to the native port causes one. No
// setting or exported symbol changes that, so this gives the aborting handler the
// methods of its base class, which do nothing. It alters only this process's
// memory, and must run before the engine does.
func tolerateBadClients(engine string, library uintptr) error {
	file, err := elf.Open(engine)
	if err != nil {
		return err
	}
	defer file.Close()
	constants, err := loadedSection(file, library, ".rodata")
	if err != nil {
		return err
	}
	tables, err := loadedSection(file, library, ".data.rel.ro")
	if err != nil {
		return err
	}
	words := unsafe.Slice((*uintptr)(unsafe.Pointer(&tables[0])), len(tables)/wordSize)
	aborting, ignoring := exceptionMethodsOf(abortingHandler, constants, words), exceptionMethodsOf(ignoringHandler, constants, words)
	if aborting == nil || ignoring == nil {
		return errors.New("the engine's error handlers were not found")
	}

	start := unsafe.Pointer(&aborting[0])
	intoPage := int(uintptr(start)) % os.Getpagesize()
	pages := unsafe.Slice((*byte)(unsafe.Add(start, -intoPage)), intoPage+exceptionMethods*wordSize)
	if err := unix.Mprotect(pages, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return err
	}
	copy(aborting, ignoring)
	return unix.Mprotect(pages, unix.PROT_READ)
}

const wordSize = int(unsafe.Sizeof(uintptr(0)))

// loadedSection returns the memory of a section, placed by way of a symbol whose
// address is known both in the file and in this process.
func loadedSection(file *elf.File, library uintptr, name string) ([]byte, error) {
	symbols, err := file.DynamicSymbols()
	anchor := slices.IndexFunc(symbols, func(symbol elf.Symbol) bool { return symbol.Name == runSymbol })
	section := file.Section(name)
	if err != nil || anchor < 0 || section == nil {
		return nil, fmt.Errorf("the engine has no %s section or no %s", name, runSymbol)
	}
	address, err := purego.Dlsym(library, runSymbol)
	if err != nil {
		return nil, err
	}
	address += uintptr(section.Addr - symbols[anchor].Value)
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), section.Size), nil
}

// exceptionMethodsOf follows the Itanium C++ ABI from a class's name to its
// virtual table. The second word of its type_info points at the name, and the
// table is a zero, a pointer to the type_info, and the methods.
func exceptionMethodsOf(class string, constants []byte, words []uintptr) []uintptr {
	name := bytes.Index(constants, []byte(class+"\x00"))
	if name < 0 {
		return nil
	}
	nameField := slices.Index(words, uintptr(unsafe.Pointer(&constants[name])))
	if nameField < 1 {
		return nil
	}
	typeInfo := uintptr(unsafe.Pointer(&words[nameField-1]))
	for i := 2; i+firstExceptionMethod+exceptionMethods <= len(words); i++ {
		if words[i-2] == 0 && words[i-1] == typeInfo {
			return words[i+firstExceptionMethod:][:exceptionMethods]
		}
	}
	return nil
}
