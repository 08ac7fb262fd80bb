package apiserver

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// Usage is what a server has done since it started.
type Usage struct {
	// CPU is that of kube-apiserver and etcd together.
	CPU time.Duration
	// Requests counts them by verb and resource, such as "PATCH workers/status".
	Requests map[string]float64
}

var (
	cpuSample     = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)$`)
	requestSample = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(\w+)",.*subresource="(\w*)",verb="(\w+)".*} (\S+)$`)
)

// Usage reads the metrics of both processes.
func (s *Server) Usage() (Usage, error) {
	admin, err := rest.HTTPClientFor(s.admin.Config)
	if err != nil {
		return Usage{}, err
	}
	api, errAPI := metricsOf(admin, s.admin.Config.Host)
	etcd, errEtcd := metricsOf(http.DefaultClient, s.env.ControlPlane.Etcd.URL.String())
	err = errors.Join(errAPI, errEtcd)
	usage := Usage{Requests: map[string]float64{}}
	for _, sample := range cpuSample.FindAllStringSubmatch(api+etcd, -1) {
		seconds, errParse := strconv.ParseFloat(sample[1], 64)
		usage.CPU, err = usage.CPU+time.Duration(seconds*float64(time.Second)), errors.Join(err, errParse)
	}
	for _, sample := range requestSample.FindAllStringSubmatch(api, -1) {
		count, errParse := strconv.ParseFloat(sample[4], 64)
		usage.Requests[sample[3]+" "+path.Join(sample[1], sample[2])] += count
		err = errors.Join(err, errParse)
	}
	return usage, err
}

func metricsOf(c *http.Client, host string) (string, error) {
	response, err := c.Get(strings.TrimSuffix(host, "/") + "/metrics")
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(response.Body)
	if err == nil && !cpuSample.Match(text) {
		err = fmt.Errorf("the metrics of %s have no CPU time", host)
	}
	return string(text), errors.Join(err, response.Body.Close())
}
