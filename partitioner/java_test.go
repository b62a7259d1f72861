package partitioner_test

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/internal/testenv"
)

func TestMurmur2AgreesWithApacheKafkasJavaClient(t *testing.T) {
	const partitions = 997
	classpath, keys := testenv.KafkaClasspath(t), slices.Clone(ids)
	for i := range 10_000 {
		keys = append(keys, device(i))
	}
	java := exec.CommandContext(t.Context(), testenv.Program(t, "java"), "-cp", classpath, "testdata/Place.java", strconv.Itoa(partitions))
	java.Stdin, java.Stderr = strings.NewReader(strings.Join(keys, "\n")), os.Stderr
	output, err := java.Output()
	if err != nil {
		t.Fatal(err)
	}
	placement := murmur2.Place(partitions)
	var ours []string
	for _, key := range keys {
		ours = append(ours, strconv.Itoa(placement.Home(key)))
	}
	if diff := cmp.Diff(strings.Fields(string(output)), ours); diff != "" {
		t.Error(diff)
	}
}
