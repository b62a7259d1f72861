package embedded

import (
	"os"
	"reflect"
)

// WithSync returns options under which the broker syncs its files with the given function.
func (o BrokerOptions) WithSync(sync func(*os.File) error) BrokerOptions {
	o.syncFile = sync
	return o
}

var (
	FileSystemType = reflect.TypeFor[fileSystem]()
	ReplayJournal  = replayJournal
)
