package chdbserver

import (
	"bufio"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ClickHouse/ch-go/proto"
)

//go:embed engine.py
var script string

// engine is a Python process with one session, which runs one statement at a time.
type engine struct {
	dir          string
	major, minor int
	// known lists the settings that the engine has.
	known []string

	mu       sync.Mutex
	requests *json.Encoder
	answers  *bufio.Reader
}

// startEngine starts a process that deletes dir and exits when this one ends.
func startEngine(packageDir, dir string) (*engine, error) {
	python := exec.Command("python3", "-c", script, packageDir, dir) //nolint:noctx // It ends when its input does.
	python.Stderr = os.Stderr
	in, inErr := python.StdinPipe()
	out, outErr := python.StdoutPipe()
	if err := errors.Join(inErr, outErr, python.Start()); err != nil {
		return nil, err
	}
	e := &engine{dir: dir, requests: json.NewEncoder(in), answers: bufio.NewReader(out)}
	version, err := e.send("SELECT version()", "TSV")
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Sscanf(string(version.body), "%d.%d", &e.major, &e.minor); err != nil {
		return nil, err
	}
	names, err := e.send("SELECT name FROM system.settings", "TSV")
	e.known = strings.Fields(string(names.body))
	return e, err
}

type result struct {
	body     []byte
	rowsRead uint64
}

func (e *engine) send(sql, format string) (result, error) {
	if err := e.requests.Encode(map[string]string{"sql": sql, "format": format}); err != nil {
		return result{}, err
	}
	var (
		status string
		size   int
		read   uint64
	)
	if _, err := fmt.Fscanln(e.answers, &status, &size, &read); err != nil {
		return result{}, fmt.Errorf("the engine stopped: %w", err)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(e.answers, body); err != nil {
		return result{}, err
	}
	if status != "ok" {
		return result{}, errors.New(string(body))
	}
	return result{body, read}, nil
}

var quoter = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// run runs sql under a query's settings and parameters. As a server does, it
// ignores a setting that it does not know unless the client marked it important.
func (e *engine) run(database string, query proto.Query, sql, format string) (output result, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, err := e.send("USE "+database, "TSV"); err != nil {
		return result{}, err
	}
	var changes, resets []string
	for _, setting := range query.Settings {
		if slices.Contains(e.known, setting.Key) {
			changes, resets = append(changes, setting.Key+" = '"+quoter.Replace(setting.Value)+"'"), append(resets, setting.Key+" = DEFAULT")
		} else if setting.Important {
			return result{}, fmt.Errorf("Code: %d. Unknown setting %s", int(proto.ErrUnknownSetting), setting.Key) //nolint:staticcheck // Worded as the engine's errors are.
		}
	}
	for _, parameter := range query.Parameters {
		changes = append(changes, "param_"+parameter.Key+" = "+parameter.Value)
	}
	defer func() { err = errors.Join(err, e.set(resets)) }()
	if err := e.set(changes); err != nil {
		return result{}, err
	}
	return e.send(sql, format)
}

func (e *engine) set(assignments []string) error {
	if len(assignments) == 0 {
		return nil
	}
	_, err := e.send("SET "+strings.Join(assignments, ", "), "TSV")
	return err
}

// header returns a Native block with the columns of a SELECT and no rows.
func (e *engine) header(database string, query proto.Query, sql string) ([]byte, error) {
	described, err := e.run(database, query, "DESCRIBE (\n"+sql+"\n)", "JSONCompact")
	if err != nil {
		return nil, err
	}
	var columns struct{ Data [][]string }
	if err := json.Unmarshal(described.body, &columns); err != nil {
		return nil, err
	}
	var block proto.Buffer
	block.PutInt(len(columns.Data))
	block.PutInt(0)
	for _, column := range columns.Data {
		block.PutString(column[0])
		block.PutString(lineBreak.ReplaceAllString(column[1], ""))
	}
	return block.Buf, nil
}

// lineBreak is what DESCRIBE adds to a long type.
var lineBreak = regexp.MustCompile(`\n *`)

// save writes Native blocks to a file, which the caller must remove.
func (e *engine) save(blocks []byte) (path string, err error) {
	path = filepath.Join(e.dir, rand.Text()+".native")
	return path, os.WriteFile(path, blocks, 0o600)
}

// insert stores Native blocks.
func (e *engine) insert(database string, query proto.Query, into string, blocks []byte) error {
	path, err := e.save(blocks)
	if err != nil {
		return err
	}
	defer os.Remove(path)
	_, err = e.run(database, query, fmt.Sprintf("INSERT INTO %s FROM INFILE '%s' FORMAT Native", into, path), "TSV")
	return err
}
