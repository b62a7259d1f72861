package influx

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/reading"
)

const hostTag = "host"

// TakeDevice makes the first of deviceTags that r has its device, and reports whether there was one.
// For Telegraf's measurements of a host, the tag host comes first.
func TakeDevice(r *reading.Reading, measurement string, deviceTags []string) bool {
	for _, name := range deviceTags {
		i := tagIndex(r.Tags, name)
		if i < 0 {
			continue
		}
		if host := tagIndex(r.Tags, hostTag); host >= 0 && host != i && describesHost(measurement, r.Tags) && slices.Contains(deviceTags, hostTag) {
			i = host
		}
		r.Device = r.Tags[i].Value
		r.Tags = slices.Delete(r.Tags, i, i+1)
		return true
	}
	return false
}

func tagIndex(tags []reading.Tag, name string) int {
	return slices.IndexFunc(tags, func(tag reading.Tag) bool { return tag.Name == name })
}

// describesHost lists the measurements of Telegraf's inputs in which a tag such as device or id
// names a disk, a process or another part of a host, and so is not unique in a fleet.
func describesHost(measurement string, tags []reading.Tag) bool {
	switch measurement {
	case "disk", "dmcache", "hddtemp", "infiniband", "intel_dlb_ras", "interrupts", "ipmi_sensor",
		"smart_attribute", "smart_device", "wireguard_peer", "docker_container_blkio",
		"beanstalkd_overview", "ceph", "influxdb_shard", "kibana", "mailchimp", "marklogic", "neptune_apex", "opcua", "zipkin",
		"cpu", "cpu_util", "per_cpu", "network": // The last four are of the sysstat input.
		return true
	case "temp": // A common name for one's own measurements too, but Telegraf's has this tag.
		return tagIndex(tags, "sensor") >= 0
	}
	return slices.ContainsFunc([]string{"ecs_container_", "nginx_plus_", "openstack_", "supervisor_"},
		func(prefix string) bool { return strings.HasPrefix(measurement, prefix) })
}
