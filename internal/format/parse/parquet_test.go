package parse

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/format/parquetfile"
)

func readParquet(t *testing.T, path string, options Options) string {
	t.Helper()
	file, err := parquetfile.Open(t.Context(), path, nil)
	if err != nil {
		return "stop " + err.Error()
	}
	defer file.Close()
	return strings.Join(showAll(NewParquet(file, completed(options))), "\n")
}

func TestParquetFromPyarrow(t *testing.T) {
	for _, c := range []fileCase{
		{
			name: "types", want: `a 2024-03-14T10:00:00.000000001 f32=21.53 f64=1.234 i8=-3 u32=4294967295 u64=18446744073709551615 dec=-12.50 on=true fw="1.10" ` +
				"gps.lat=1.5 phases.0=1.5 phases.2=3 #site=north\n" + `b 2024-03-14T10:00:00 f64=1e+300 fw="n/a"`,
		},
		{name: "spark", want: `stop column "grid"…--ignore-fields "grid"`},
		{name: "spark", options: Options{IgnoreFields: []string{"grid"}, Zone: berlin()}, want: "7 2024-03-14T09:00:00 v=1"},
		{name: "export", want: `'a 2024-03-14T10:00:00 fw="1.10" #k=1` + "\n'a 2024-03-14T10:00:00 t=-2.50\n'a 2024-03-14T10:00:00 n=1.234"},
		{name: "long", want: "a 2024-03-14T10:00:00 temp=21.5"},
	} {
		if got := readParquet(t, "testdata/"+c.name+".parquet", c.options); !matches(got, c.want) {
			t.Errorf("%s: got\n%s\nwant\n%s", c.name, got, c.want)
		}
	}
}

func TestDamagedParquetGivesErrorsAndNoPanic(t *testing.T) {
	whole, err := os.ReadFile("testdata/types.parquet")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "damaged")
	read := func(data []byte) string {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return readParquet(t, path, Options{})
	}
	if got := read(whole[:len(whole)/2]); !strings.Contains(got, "cut off") {
		t.Errorf("half a file gave %s", got)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		damaged := append([]byte(nil), whole...)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		read(damaged)
	}
}
