before: before.tif
after: {path: after.tif, nodata: 0}
difference: {method: cva}
context: {beta: 1.5}
min_area_m2: 500
pairs: [{name: change}]
output: {mask: "{name}.tif", summary: "{name}.json", table: results.csv}
