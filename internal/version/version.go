// Package version reports the version of this build of Berth.
package version

import "runtime/debug"

// release is set by the linker for the archives and the image. The go command records the version of any other build.
var release string

// String returns a release or module version, or "(devel)" for a build that has neither.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
