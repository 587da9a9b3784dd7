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

parts=$(mktemp -d)
trap 'rm -r "$parts"' EXIT
knot=$parts/knot.nvdb
panel() { vdbtool render - -o "$parts/$1.png" --size 300x270 --style cubes --no-legend --supersample 2 --zoom 0.92 --color "$2"; }
vdbtool build -q samples/knot.ply -s 0.016 --type index -o - |
    vdbtool dilate - -n 4 | vdbtool erode -q - -n 4 -o "$knot"
panel "1 a grid" height < "$knot"
vdbtool dilate "$knot" -n 3 --neighbors 18 | panel "2 dilate" height
vdbtool erode "$knot" -n 2 | panel "3 erode" height
vdbtool coarsen "$knot" -f 4 | panel "4 coarsen" height
vdbtool coarsen "$knot" -f 4 | vdbtool refine - -f 4 | panel "5 then refine" height
vdbtool filter "$knot" --where 'j % 8 < 4' | panel "6 filter" height
vdbtool make sphere -q --radius 0.33 -s 0.016 -o - | vdbtool combine change "$knot" - | panel "7 combine change" change
vdbtool filter "$knot" --where 'i % 24 < 21' | vdbtool label - | panel "8 label" component
python $out/montage.py $out/operations.png "$parts"/*.png
