package embedded

import (
	"bytes"
	"errors"
	"slices"
	"unsafe"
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
// methods of its base class, which do nothing. It relies on the layout of both
// classes, and so is only for the pinned engine.
func tolerateBadClients(engine *image) error {
	constants, err := engine.section(".rodata")
	if err != nil {
		return err
	}
	tables, err := engine.section(".data.rel.ro")
	if err != nil {
		return err
	}
	aborting := exceptionMethodsOf(abortingHandler, constants, asWords(tables))
	ignoring := exceptionMethodsOf(ignoringHandler, constants, asWords(tables))
	if aborting == nil || ignoring == nil {
		return errors.New("the engine's error handlers were not found")
	}
	return overwrite(aborting, ignoring...)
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
