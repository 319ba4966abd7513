package deploy_test

import (
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/watertight-go/hull/hullconfig"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func listContainers(pod corev1.PodSpec) []corev1.Container {
	return slices.Concat(pod.InitContainers, pod.Containers)
}

// findNamedPort returns 0 if the container has no such port.
func findNamedPort(c corev1.Container, port intstr.IntOrString) int {
	for _, p := range c.Ports {
		if p.Name == port.StrVal {
			return int(p.ContainerPort)
		}
	}
	return 0
}

func findProbedPort(c corev1.Container, probe *corev1.Probe) int {
	switch {
	case probe != nil && probe.HTTPGet != nil:
		return findNamedPort(c, probe.HTTPGet.Port)
	case probe != nil && probe.TCPSocket != nil:
		return findNamedPort(c, probe.TCPSocket.Port)
	}
	return 0
}

func TestEveryContainerIsBoundedProbedAndUnprivileged(t *testing.T) {
	forEachManifest(t, func(t *testing.T, m manifest) {
		for _, d := range m.deployments {
			pod := d.Spec.Template.Spec
			for _, c := range listContainers(pod) {
				assertTrue := func(label string, condition bool) { expect.Equal(t, d.Name+"/"+c.Name+" "+label, condition, true) }
				for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
					request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
					assertTrue("requests "+name.String()+" within a limit", request.Sign() > 0 && request.Cmp(limit) <= 0)
				}
				assertTrue("has a readiness probe", findProbedPort(c, c.ReadinessProbe) > 0)
				assertTrue("has a liveness probe", findProbedPort(c, c.LivenessProbe) > 0)

				security := c.SecurityContext
				assertTrue("is not root", *pod.SecurityContext.RunAsNonRoot && *pod.SecurityContext.RunAsUser > 0)
				assertTrue("keeps the pod's user", security.RunAsNonRoot == nil && security.RunAsUser == nil)
				assertTrue("gains no privilege", !*security.AllowPrivilegeEscalation && slices.Contains(security.Capabilities.Drop, "ALL"))
			}
		}
	})
}

func TestEveryServiceReachesOneDeployment(t *testing.T) {
	forEachManifest(t, func(t *testing.T, m manifest) {
		for _, s := range m.services {
			selected := slices.DeleteFunc(slices.Clone(m.deployments), func(d *appsv1.Deployment) bool {
				return !labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(d.Spec.Template.Labels))
			})
			if len(selected) != 1 {
				t.Fatalf("%s selects %d deployments", s.Name, len(selected))
			}
			serves := func(c corev1.Container) bool { return findNamedPort(c, s.Spec.Ports[0].TargetPort) > 0 }
			expect.Equal(t, s.Name+" targets a port", slices.ContainsFunc(selected[0].Spec.Template.Spec.Containers, serves), true)
		}
	})
}

func TestHullConfigsFitTheirPods(t *testing.T) {
	forEachManifest(t, func(t *testing.T, m manifest) {
		checked := 0
		for _, d := range m.deployments {
			pod := d.Spec.Template.Spec
			for _, c := range listContainers(pod) {
				if strings.HasPrefix(c.Image, "hull:") {
					checkHull(t, pod, c, loadConfig(t, m, pod, c))
					checked++
				}
			}
		}
		expect.Equal(t, "configs checked", checked, len(m.configMaps))
	})
}

// loadConfig reads the file that the container's arguments name, with the secrets that it is given.
func loadConfig(t *testing.T, m manifest, pod corev1.PodSpec, c corev1.Container) *hullconfig.File {
	t.Setenv("HULL_ADMIN_TOKEN", "")
	for _, variable := range c.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
			t.Setenv(variable.Name, "from-a-secret")
		}
	}
	configPath := c.Args[slices.Index(c.Args, "-c")+1]
	for _, mount := range c.VolumeMounts {
		for _, volume := range pod.Volumes {
			if volume.Name == mount.Name && mount.MountPath == path.Dir(configPath) && mount.SubPath == "" {
				file, err := hullconfig.Parse(configPath, []byte(m.configMaps[volume.ConfigMap.Name].Data[path.Base(configPath)]))
				expect.NoError(t, err)
				expect.NoError(t, file.CheckProxy())
				return file
			}
		}
	}
	t.Fatalf("the directory of %s is not mounted, or uses subPath", configPath)
	return nil
}

// findWritableBytes returns the sizeLimit of the emptyDir that is mounted at directory, or 0 if there is none.
func findWritableBytes(pod corev1.PodSpec, c corev1.Container, directory string) int64 {
	for _, mount := range c.VolumeMounts {
		for _, volume := range pod.Volumes {
			if volume.Name == mount.Name && mount.MountPath == directory && !mount.ReadOnly && volume.EmptyDir != nil {
				return volume.EmptyDir.SizeLimit.Value()
			}
		}
	}
	return 0
}

func checkHull(t *testing.T, pod corev1.PodSpec, c corev1.Container, file *hullconfig.File) {
	formatWildcardAddress := func(port int) string { return net.JoinHostPort("", strconv.Itoa(port)) }
	for probe, expectedPath := range map[*corev1.Probe]string{c.StartupProbe: "/readyz", c.ReadinessProbe: "/readyz", c.LivenessProbe: "/healthz"} {
		expect.Equal(t, "probed path", probe.HTTPGet.Path, expectedPath)
		expect.Equal(t, "admin", file.Admin, formatWildcardAddress(findProbedPort(c, probe)))
	}
	expect.Equal(t, "admin token", file.AdminToken, "from-a-secret")
	expect.Between(t, "clients.buffer_disk_bytes", file.Clients.BufferDiskBytes, 1, findWritableBytes(pod, c, "/tmp")-1)

	grace := time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second
	expect.Between(t, "drain.timeout", file.Drain.Timeout, time.Second, grace-file.Drain.Delay-time.Second)
	if port := findNamedPort(c, intstr.FromString("http")); port > 0 {
		expect.Equal(t, "listen", file.Listen, formatWildcardAddress(port))
		expect.Between(t, "drain.delay behind a Service", file.Drain.Delay, time.Second, grace)
	}
}
