package embedded

import (
	"debug/elf"
	"errors"

	"github.com/ebitengine/purego"
)

// libcWrite is the address of the C library's write, which guardedWrite falls back on.
var libcWrite uintptr //nolint:unused // The assembly reads it.

// guardedWriteAddress returns that of a C function like write, which ends the process if a file cannot be written.
func guardedWriteAddress() uintptr

// exitOnFailedWrite turns a failed write into a crash.
//
// chDB skips a write that fails, and reports the insert or merge as a success. A crash at that
// moment is safe: a part counts only once it is whole and renamed, and ingest repeats the batch.
//
// This points the library's import of write at guardedWrite. That is in assembly because the
// engine runs during this package's initialization, when its threads cannot call into Go.
func exitOnFailedWrite(engine *image) (err error) {
	if libcWrite, err = purego.Dlsym(engine.library, "write"); err != nil {
		return err
	}
	relocations, err := engine.section(".rela.plt")
	if err != nil {
		return err
	}
	// Each is three words: the address of the import's slot, its symbol, and an addend.
	for words := asWords(relocations); len(words) >= 3; words = words[3:] {
		// The list of symbols leaves out number 0.
		if symbol := elf.R_SYM64(uint64(words[1])); symbol > 0 && engine.symbols[symbol-1].Name == "write" {
			return overwrite(asWords(engine.memory(uint64(words[0]), uint64(wordSize))), guardedWriteAddress())
		}
	}
	return errors.New("the engine does not import write, so its failed writes would go unnoticed")
}
