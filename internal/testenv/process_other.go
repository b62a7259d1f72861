//go:build !linux

package testenv

import "os/exec"

// endWithParent does nothing, as only Linux can signal a child when its parent dies.
func endWithParent(*exec.Cmd) {}
