#!/bin/sh
# Draws the manual's pictures from samples/. Run it in the repository's root.
set -e
out=docs/images

vdbtool build -q samples/survey.laz -s 1 --channel color -o - |
    vdbtool render - -o $out/survey.png --size 1400x680 --view 0.5,-1,0.48 --supersample 2

vdbtool build -q samples/knot.ply -s 0.0125 --channel color -o - |
    vdbtool render - -o $out/nodes.png --size 720x480 --nodes --zoom 0.9 --supersample 2

vdbtool build -q samples/terrain.ply -s 2 --channel classification -o - |
    vdbtool render - -o $out/classes.png --size 900x480 --supersample 2

vdbtool make sphere -q --radius 260 --kind fog -o - |
    vdbtool slice - --color level -o $out/levels.png --size 900x640
