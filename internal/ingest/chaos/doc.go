// Package chaos holds only tests. They run the real binaries under load, inject
// seeded faults, and then check every reading. docs/guarantees.md has the results.
//
//	SALTLINE_CHAOS_FAULTS  how many faults to inject; by default, each kind once
//	SALTLINE_CHAOS_SEED    picks the faults and their order; 1 by default
//	SALTLINE_TEST_LONG     also runs the tests that measure memory and parts
package chaos
