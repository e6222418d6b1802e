#!/bin/sh
echo "hello from $CLUSTERHOST_NODE_IP, the $(cat ~/role)"
