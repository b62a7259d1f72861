package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

var gatewayFormat = &format{
	name:       "thingsboard-gateway",
	recognizes: isGatewayTelemetry,
	newParser:  func(rd *Reader) parser { return &gatewayParser{rd: rd} },
}

// noTelemetry starts a dead letter, whose bad readings alone might not be recognised.
const noTelemetry = `{"":[]}`

// isGatewayTelemetry asks for more than the format does, so that no native reading passes
// for it: every member must be a list that starts with exactly a ts and values.
func isGatewayTelemetry(head []byte) bool {
	if bytes.HasPrefix(head, []byte(noTelemetry)) {
		return true
	}
	// This spares nearly every native reading the parsing.
	if _, value, _ := bytes.Cut(head, []byte(`":`)); head[0] != '{' || !bytes.HasPrefix(trimStart(value), []byte("[")) {
		return false
	}
	d, devices := jx.GetDecoder(), 0
	defer jx.PutDecoder(d)
	d.ResetBytes(head)
	for members, err := d.ObjIter(); err == nil && members.Next(); devices++ {
		var known, others int
		err = eachFirstKey(d, func(key string) {
			if key == "ts" || key == "values" {
				known++
			} else {
				others++
			}
		})
		// The head may end in the middle of a member.
		if cut := errors.Is(err, io.ErrUnexpectedEOF) && devices > 0; others > 0 || known != 2 && !cut {
			return false
		}
	}
	return devices > 0
}

// gatewayParser reads the telemetry of ThingsBoard's gateway API, which lists readings by device:
//
//	{"Pump 1":[{"ts":1772615700250,"values":{"rpm":1450}}]}
type gatewayParser struct {
	rd      *Reader
	json    jx.Decoder
	devices jx.ObjIter // of the message at hand, if open is set
	open    bool

	device   string
	readings splitter // of that device
	// kept is set once a dead letter has opened the device's list.
	kept bool
}

func (p *gatewayParser) start([]byte) { p.open, p.readings = false, splitter{} }

func (p *gatewayParser) next() (*reading.Reading, error) {
	for !p.readings.next() {
		if err := p.nextDevice(); err != nil {
			return nil, err
		}
	}
	rd, r := p.rd, &p.rd.reading
	if err := cmp.Or(rd.decode(&p.readings), rd.Rules.CheckDevice(p.device)); err != nil {
		return nil, err
	}
	if r.Device != "" { // Here that is only the name of a value.
		r.Values = append(r.Values, reading.Untyped("device", r.Device))
	}
	rd.setDevice(r, p.device, "device")
	return r, nil
}

func (p *gatewayParser) nextDevice() error {
	for !p.open || !p.devices.Next() {
		if p.open = false; !p.rd.body.next() {
			return io.EOF
		}
		message, err := p.rd.object(&p.rd.body)
		if err != nil {
			return errors.New(`not the JSON of a ThingsBoard gateway, which looks like {"Pump 1":[{"ts":1772615700250,"values":{"rpm":1450}}]}`)
		}
		p.json.ResetBytes(message)
		p.devices, _ = p.json.ObjIter() // The message has been validated.
		p.open = true
	}
	p.device, p.kept = borrow.String(p.devices.Key()), false
	list, _ := p.json.Raw()
	p.readings = splitter{body: list}
	return nil
}

func (p *gatewayParser) line() int { return p.rd.lineAt(p.rd.body.start) }

func (p *gatewayParser) keep(l *Leftover) {
	if len(l.text) == 0 {
		l.addLine(noTelemetry)
	}
	switch {
	case !p.open:
		l.addLine(borrow.String(p.rd.body.current()))
	case p.kept:
		l.addElement(p.readings.current())
	default:
		var name jx.Writer
		name.Str(p.device)
		l.openList("{"+name.String()+":", "}")
		l.addElement(p.readings.current())
		p.kept = true
	}
}
