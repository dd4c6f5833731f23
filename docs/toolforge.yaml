# A bastion in the style of Wikimedia's Toolforge, where each tool has a Unix account and a namespace, tool-NAME.
# Install it as /etc/kubectl-secure/config.yaml. Then, as the tool's account:
#
#     kubectl secure shell python3.11 --mount=all
#
# The image names and host paths are examples. Put in your site's.
version: 1

profiles:
  - namespace: tool-*

    # Policy pins all three to the tool's own ID, which is that of the account that runs the command.
    # fsGroup does not touch the files of a host path, and is not applied to a writable claim without --fs-group.
    uid: ${uid}
    gid: ${gid}
    fsGroup: ${gid}

    labels:
      toolforge: tool

    # The tool's home has the same path on the bastion and in the pod: /data/project/NAME.
    workdir: ${home}
    env:
      HOME: ${home}

    # REQUEST:LIMIT. --cpu and --mem replace them.
    cpu: 250m:500m
    memory: 256Mi:512Mi

    runtimes:
      python3.11: docker-registry.tools.wmflabs.org/toolforge-python311-sssd-base:latest
      node18: docker-registry.tools.wmflabs.org/toolforge-node18-sssd-base:latest
      jdk17:
        image: docker-registry.tools.wmflabs.org/toolforge-jdk17-sssd-base:latest
        memory: 1Gi

    # NFS shares that every node has mounted. --mount=all takes them all, and --mount=dumps just that one.
    # Pod Security `baseline` and `restricted` ban host paths, so these namespaces need another policy engine.
    mounts:
      project: host:/data/project
      scratch: host:/data/scratch
      dumps: host:/public/dumps:ro
