package cli

import "runtime/debug"

// version is set by the linker in release builds.
var version string

// Version returns the release, or else the module version that Go recorded.
func Version() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
