package parse

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/saltline/saltline/internal/format/influx"
	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// plan says which columns make which part of a reading.
type plan struct {
	columns      []column
	sample       []table.Row
	time, device []int
	offset       []int // holds the column of each time's offset from UTC, if there is one
	tags         []int
	tagSet       tagSet
	// In a long table, the cells of metric name the cell of value, and are a prefix to the name of
	// any other. With a metric but no value, as in InfluxDB's pivoted exports, they are a prefix to all.
	metric []int
	value  int

	// influx marks a table of InfluxDB's points. With deviceTags, the device is found as in line protocol.
	influx     bool
	deviceTags []string
	export     *ownExport

	fixedDevice string
	scratch     []byte // holds what join made for the row at hand
}

// newPlan gives each column its role: first as the options say, then by type, name and content.
func newPlan(columns []column, sample []table.Row, options *Options) (*plan, error) {
	p := &plan{columns: columns, sample: sample, value: -1, fixedDevice: options.Device}
	for i := range columns {
		for _, row := range sample {
			if cell := row.Cell(i); !table.Blank(cell) {
				columns[i].sample = append(columns[i].sample, cell)
			}
		}
	}
	if err := p.applyOptions(options); err != nil {
		return nil, err
	}
	p.findMeasurement()
	for i := range columns {
		switch c := &columns[i]; {
		case c.role != asValue:
		case c.declared == table.Unreadable:
			return nil, stopf("column %q has a type that cannot be read, such as a list of lists: give --ignore-fields %[1]q", c.name)
		case c.declared == table.Ignored, p.influx && isOneOf("result table start stop", c.name), c.name == "#", isOneOf(counterNames, c.name) && c.counts():
			c.role = asNothing
		}
	}
	p.findTagSet(options.Rules)
	if err := p.findTime(options); err != nil {
		return nil, err
	}
	if err := p.findOffset(options); err != nil {
		return nil, err
	}
	if options.DeviceFields == nil {
		p.findDevice(options.DeviceTags)
	}
	if p.device == nil && p.deviceTags == nil && p.fixedDevice == "" {
		return nil, stopf("no column names the device: give --device NAME, or --device-field with one of %s", p.list())
	}
	if p.findOwnExport(); p.export == nil {
		if err := p.findMetric(options); err != nil {
			return nil, err
		}
	}
	p.findTags()
	return p, nil
}

// index returns the column that is spelled exactly so, or -1.
func (p *plan) index(name string) int {
	return slices.IndexFunc(p.columns, func(c column) bool { return c.name == name })
}

// findMeasurement recognises the points of InfluxDB 1 and 2, and of Telegraf's JSON.
func (p *plan) findMeasurement() {
	measurement := slices.IndexFunc(p.columns, func(c column) bool { return c.name == "_measurement" || c.declared == table.Measurement })
	if p.index("name") == 0 && p.index("tags") == 1 && p.index("time") == 2 ||
		p.index("timestamp") >= 0 && slices.ContainsFunc(p.columns, func(c column) bool { return strings.HasPrefix(c.name, "fields.") }) {
		measurement = p.index("name")
	}
	if p.influx = measurement >= 0 || p.index("_field") >= 0; measurement >= 0 && p.metric == nil && p.columns[measurement].role == asValue {
		p.metric = p.label(measurement)
	}
}

func (p *plan) applyOptions(options *Options) error {
	names := make([]string, len(p.columns))
	for i, c := range p.columns {
		names[i] = c.name
	}
	var err error
	claim := func(flag string, as role, wanted ...string) (found []int) {
		// The flag was split at its commas, which a name may hold too.
		if whole := strings.Join(wanted, ","); len(wanted) > 1 && table.Find(names, whole) >= 0 {
			wanted = []string{whole}
		}
		for _, name := range wanted {
			if i := table.Find(names, name); i >= 0 && name != "" {
				p.columns[i].role, found = as, append(found, i)
			} else if name != "" {
				err = cmp.Or(err, stopf("%s: there is no column %q among %s", flag, name, p.list()))
			}
		}
		return found
	}
	claim("--ignore-fields", asNothing, options.IgnoreFields...)
	claim("--text-fields", asText, options.TextFields...)
	claim("--tag-fields", asTag, options.TagFields...)
	p.time = claim("--time-field", asLabel, options.TimeFields...)
	p.device = claim("--device-field", asLabel, options.DeviceFields...)
	p.metric = claim("--metric-field", asLabel, options.MetricField)
	if value := claim("--value-field", asValue, options.ValueField); value != nil {
		p.value = value[0]
	}
	return err
}

// best returns the column without a role whose name ranks first among names, or -1.
func (p *plan) best(names string, fits func(*column) bool) int {
	best, bestRank := -1, noRank
	for i := range p.columns {
		c := &p.columns[i]
		if r := rank(names, c.name); r < bestRank && c.role == asValue && i != p.value && (fits == nil || fits(c)) {
			best, bestRank = i, r
		}
	}
	return best
}

// label takes the given columns, less any that is -1, out of the values.
func (p *plan) label(columns ...int) (taken []int) {
	for _, i := range columns {
		if i >= 0 {
			p.columns[i].role, taken = asLabel, append(taken, i)
		}
	}
	return taken
}

func (p *plan) findDevice(deviceTags []string) {
	device := p.best(deviceNames, func(c *column) bool {
		// "Sensor" may as well head that sensor's values, and "id" those of the rows.
		measures := isOneOf("sensor node logger serial", c.name) && c.hasFractions() || isOneOf("meter", c.name) && !c.isWords()
		ofRows := rank("id", c.name) < noRank && !p.influx && (c.counts() || len(c.sample) > few && c.kinds() == len(c.sample)) && p.best("model", nil) < 0
		return len(c.sample) > 0 && !measures && !ofRows
	})
	tagged := p.with(func(c *column) bool {
		return c.role == asValue && slices.Contains(deviceTags, strings.TrimPrefix(c.name, "tags."))
	})
	switch {
	case p.fixedDevice == "" && (p.influx && tagged != nil || (p.influx || device < 0) && p.tagSet.hasAny(p.sample, deviceTags)):
		p.deviceTags = deviceTags
		for _, i := range tagged {
			p.columns[i].role = asTag
		}
	case device < 0:
	case isOneOf("serial serialnumber", p.columns[device].name) && len(p.columns[device].sample) == 1 && len(p.sample) > 2:
		// Some loggers give their serial number once, in the first row.
		p.fixedDevice, p.columns[device].role = cmp.Or(p.fixedDevice, p.columns[device].sample[0]), asNothing
	case p.fixedDevice != "":
		p.columns[device].role = asTag // or its series would mix
	case isOneOf("id", p.columns[device].name) && !p.influx:
		// Radio sensors, as rtl_433 reports them, have ids that are unique only within a model.
		if model := p.best("model", nil); model >= 0 {
			p.device = p.label(model, p.best("channel", nil), device)
			return
		}
		fallthrough
	default:
		p.device = p.label(device)
	}
}

func (p *plan) findMetric(options *Options) error {
	value := p.value
	// Beside a measurement alone, "value" is the name of a field.
	if value < 0 && (p.metric == nil || options.MetricField != "" || p.index("_field") >= 0) {
		value = p.best(valueNames, nil)
	}
	if options.MetricField == "" {
		if value >= 0 {
			// Beside "state" and its like, "type" or "name" is as likely to be just one more value.
			sure := p.value >= 0 || isOneOf("value val", p.columns[value].name)
			metric := p.best(metricNames, func(c *column) bool { return c.isWords() && (sure || isOneOf("metric variable parameter", c.name)) })
			if metric < 0 {
				value = -1
			}
			p.metric = append(p.metric, p.label(metric)...)
		}
	} else if value < 0 {
		return stopf("no column holds the value that --metric-field names: give --value-field with one of %s", p.list())
	}
	if value < 0 && p.value >= 0 {
		return stopf("no column names the metric of --value-field: give --metric-field with one of %s", p.list())
	}
	p.value = value
	return nil
}

// findTags makes tags of the columns that say whose value it is, so that series do not mix.
func (p *plan) findTags() {
	for i := range p.columns {
		c := &p.columns[i]
		if c.role == asValue && i != p.value && c.name != "" {
			whole := len(c.sample) > 0 && !c.hasFractions()
			identifies := isOneOf(deviceNames, c.name) && !isOneOf("id sensor meter", c.name) || isOneOf("location site room channel", c.name)
			describes := isOneOf(tagNames+" sensor", c.name) || p.value >= 0 && c.isLabels()
			if identifies && whole || describes && c.isWords() || p.influx && p.value >= 0 || c.declared == table.Tag || strings.HasPrefix(c.name, "tags.") {
				c.role = asTag
			}
		}
		if c.role == asTag {
			p.tags = append(p.tags, i)
		}
	}
}

// join returns the row's cells in the given columns, less the empty ones.
func (p *plan) join(row table.Row, columns []int, separator byte) string {
	if len(columns) == 1 {
		return row.Cell(columns[0])
	}
	start := len(p.scratch)
	for _, i := range columns {
		if cell := row.Cell(i); cell != "" {
			if len(p.scratch) > start {
				p.scratch = append(p.scratch, separator)
			}
			p.scratch = append(p.scratch, cell...)
		}
	}
	return borrow.String(p.scratch[start:])
}

// identify sets the reading's device and tags, and returns the row's part of the metric's name.
func (p *plan) identify(row table.Row, r *reading.Reading) (metric string, err error) {
	p.scratch = p.scratch[:0]
	if r.Device = p.fixedDevice; r.Device == "" && p.deviceTags == nil {
		if r.Device = p.join(row, p.device, '-'); r.Device == "" {
			return "", fmt.Errorf("the row has no device in %s", p.names(p.device))
		}
	}
	for _, i := range p.tags {
		if cell := row.Cell(i); cell != "" {
			r.Tags = append(r.Tags, reading.Tag{Name: strings.TrimPrefix(p.columns[i].name, "tags."), Value: cell})
		}
	}
	p.tagSet.appendTo(r, row)
	if metric = p.join(row, p.metric, '.'); metric == "" && p.metric != nil {
		return "", errors.New("the row has no metric in " + p.names(p.metric))
	}
	return metric, nil
}

// complete finishes a reading that has its values.
func (p *plan) complete(row table.Row, metric string, r *reading.Reading) error {
	if measurement := p.metric[:min(1, len(p.metric))]; p.deviceTags != nil && !influx.TakeDevice(r, p.join(row, measurement, '.'), p.deviceTags) {
		return errors.New("the row has none of the tags that name the device: " + strings.Join(p.deviceTags, ", "))
	}
	if p.export != nil {
		value, err := p.export.value(row, metric)
		r.Values, r.Skipped = append(r.Values, value), 0
		return err
	}
	return nil
}

// metricOf returns the metric of a value, given its column or -1, and what identify returned for its row.
func (p *plan) metricOf(column int, name, metric string) string {
	switch {
	case metric == "":
		return name
	case column == p.value && column >= 0:
		return metric
	}
	start := len(p.scratch)
	p.scratch = append(append(append(p.scratch, metric...), '.'), strings.TrimPrefix(name, "fields.")...)
	return borrow.String(p.scratch[start:])
}

func (p *plan) with(such func(*column) bool) (columns []int) {
	for i := range p.columns {
		if such(&p.columns[i]) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (p *plan) names(columns []int) string {
	const most = 30
	var quoted []string
	for _, i := range columns[:min(len(columns), most)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", p.columns[i].name))
	}
	if len(columns) > most {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}

// flagValue lists columns as one argument of a command.
func (p *plan) flagValue(columns []int) string {
	return strings.ReplaceAll(p.names(columns), `", "`, ",")
}

func (p *plan) list() string { return p.names(p.with(func(c *column) bool { return c.name != "" })) }

func (p *plan) facts(times *timeReader) []Fact {
	facts := []Fact{{"device", cmp.Or(p.names(p.device), strconv.Quote(p.fixedDevice)+" for every row")}, {"time", times.describe()}}
	if p.deviceTags != nil {
		facts[0].Finding = describeDeviceTags(p.deviceTags)
	}
	if p.value >= 0 {
		facts = append(facts, Fact{"metric", p.names(p.metric) + ", with its value in " + p.names([]int{p.value})})
	}
	if tags := slices.Concat(p.tags, p.tagSet.column); len(tags) > 0 {
		facts = append(facts, Fact{"tags", p.names(tags)})
	}
	if unused := p.with(func(c *column) bool { return c.role == asNothing && c.name != "" }); unused != nil {
		facts = append(facts, Fact{"left out", p.names(unused)})
	}
	return facts
}
